"""Concurrent requests share batches, and nothing else."""

import asyncio

from hypothesis import given
from hypothesis import strategies as st

from compalign_ray.serving.batching import RequestBatcher
from tests.inference.plain_model import WordSums


def answer_together(model, requests, batch_rows):
    async def ask():
        batcher = RequestBatcher(model, batch_rows)
        return await asyncio.gather(*(batcher.answer([texts]) for texts in requests), return_exceptions=True)

    return asyncio.run(ask())


def test_waiting_requests_share_a_batch_and_pass_between_the_parts_of_a_large_one():
    model = WordSums()
    answer_together(model, [[*"abcdef"], ["g"], ["h", "i"]], 4)
    assert list(map("".join, model.batches)) == ["abcd", "ghi", "ef"]


@given(st.lists(st.lists(st.sampled_from(["up", "down", "up", "", "REFUSE", "BREAK"]), max_size=5)), st.integers(1, 8))
def test_each_request_gets_its_own_answers_and_its_own_faults(requests, batch_rows):
    model = WordSums(up=1, down=-1)
    for texts, outcome in zip(requests, answer_together(model, requests, batch_rows), strict=True):
        if "BREAK" in texts:
            assert isinstance(outcome, ZeroDivisionError)
            continue
        result, refusals = outcome
        assert result.labels == [{"up": "yes", "down": "no"}.get(text) for text in texts]
        assert list(refusals) == [row for row, text in enumerate(texts) if text == "REFUSE"]
    assert all(len(batch) <= batch_rows for batch in model.batches)
