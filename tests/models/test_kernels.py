import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from compalign_ray.models.composers.attentional_lstm import AttentionalLSTM, AttentionSettings
from compalign_ray.models.kernels import buffers, recurrence
from tests.models import reference
from tests.models.small import batch_of, random_texts

LENGTHS = st.lists(st.integers(1, 30), min_size=1, max_size=15)


def block(hidden, layers=1, attention="softmax"):
    torch.manual_seed(0)
    return AttentionalLSTM(6, AttentionSettings(hidden=hidden, layers=layers, attention=attention))


def with_gradients(outputs, inputs):
    weights = torch.randn(outputs.shape, generator=torch.Generator().manual_seed(0))
    return outputs, torch.autograd.grad((outputs * weights).sum(), inputs)


def compare(composer, lengths, scale=1.0):
    texts = batch_of(random_texts(lengths)).texts
    vectors = (scale * torch.randn(len(texts.words), 6)).requires_grad_()
    inputs = [vectors, *composer.parameters()]
    weights = {f"block.{name}": value for name, value in composer.named_parameters()}
    lstm, attention = composer.lstm.lstm, "softmax" if composer.softmax else "linear"
    params = {"hidden": lstm.hidden_size, "layers": lstm.num_layers, "attention": attention, "readout": "full"}
    tokens = vectors[texts.index].split(lengths)
    plain = torch.stack([reference.attentional_lstm(weights, "block", x, params)[1] for x in tokens])
    actual, expected = with_gradients(composer(vectors, texts).root, inputs), with_gradients(plain, inputs)
    assert_close(actual, expected, atol=2e-4 * scale, rtol=1e-3)


@given(LENGTHS, st.sampled_from([1, 7, 16, 50, 64, 80]), st.integers(1, 3), st.sampled_from(["softmax", "linear"]))
@pytest.mark.slow
def test_any_ragged_batch_matches_nn_lstm(lengths, hidden, layers, attention):
    compare(block(hidden, layers, attention), lengths)


def test_long_texts_and_saturated_gates_match():
    compare(block(128), [700, 1, 350])
    compare(block(16), [9, 4], scale=300.0)


def test_two_threads_give_the_same_numbers():
    threads = torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        compare(block(32), [20, 3, 11, 1, 8, 8, 5])
    finally:
        torch.set_num_threads(threads)


def test_a_nan_reaches_its_own_text_and_no_other():
    texts = batch_of([np.array([word]) for word in range(14)]).texts
    vectors = torch.randn(14, 6)
    vectors[2] = torch.nan
    assert block(16)(vectors, texts).root.isnan().any(1).tolist() == [word == 2 for word in range(14)]


def test_a_second_backward_pass_is_refused():
    texts = batch_of(random_texts([4, 2])).texts
    loss = block(16)(torch.randn(len(texts.words), 6), texts).root.sum()
    loss.backward(retain_graph=True)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


@given(LENGTHS)
def test_the_schedule_reads_each_text_once_in_order_in_one_slot(lengths):
    texts = batch_of(random_texts(lengths)).texts
    plan = recurrence.schedule(texts.bounds, np.argsort(-texts.lengths, kind="stable"))
    assert sorted(plan[plan >= 0]) == list(range(sum(lengths)))
    for start, length in zip(texts.bounds, lengths, strict=False):
        (step,), (slot,) = np.nonzero(plan == start)
        assert plan[step : step + length, slot].tolist() == list(range(start, start + length))


def test_a_buffer_is_lent_again_only_when_nothing_refers_to_it():
    buffers.release()
    first = buffers.borrow(100, 10)
    address, view = first.data_ptr(), first[5:]
    del first
    second = buffers.borrow(100, 10)
    assert second.data_ptr() != address
    del view
    assert buffers.borrow(95, 10).data_ptr() == address
