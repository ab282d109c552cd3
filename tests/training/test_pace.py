"""How far the host runs ahead of a GPU, whose events are made up here."""

from types import SimpleNamespace

import torch

from compalign_ray.training.pace import Pace


def test_the_host_yields_and_enqueues_nothing_more_until_the_device_catches_up(monkeypatch):
    enqueued = []
    finished = 0

    def record_event():
        number = len(enqueued)
        return SimpleNamespace(query=lambda: number <= finished)

    def epoch():
        pace = Pace(torch.device("cuda"), ahead=3)
        for step in range(10):
            enqueued.append(step)
            yield from pace.keep()

    monkeypatch.setattr(torch.cuda, "current_stream", lambda: SimpleNamespace(record_event=record_event))
    work = epoch()
    for finished in (0, 1, 5):
        for _ in range(20):
            next(work)
        assert len(enqueued) == finished + 3 + 1
