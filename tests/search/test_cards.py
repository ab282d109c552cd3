"""What a user is told of a GPU that torch cannot use. torch's answers are made up, in its own words."""

from types import SimpleNamespace

import pytest
import torch

from compalign_ray.errors import InputError
from compalign_ray.training.cards import Card, inspect_card
from tests.support import Notes, run_here, tiny_space

OLD_DRIVER = "The NVIDIA driver on your system is too old (found version 12040). Please update your GPU driver."


@pytest.fixture
def machine(monkeypatch):
    def set_up(*cards, error=None):
        def init():
            if error:
                raise RuntimeError(error)

        found = [SimpleNamespace(name=n, major=c // 10, minor=c % 10, total_memory=m) for n, c, m in cards]
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.version, "cuda", "13.0")
        monkeypatch.setattr(torch.cuda, "init", init)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(found))
        monkeypatch.setattr(torch.cuda, "get_device_properties", found.__getitem__)
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_90a", "sm_120", "compute_120"])

    return set_up


def test_the_smallest_card_counts(machine):
    machine(("T4", 75, 16), ("B200", 100, 180))
    assert inspect_card() == Card(memory=16)


def test_an_old_card_is_named(machine):
    machine(("Tesla V100", 70, 16))
    assert "Tesla V100 has compute capability 7.0, and this build of torch needs 7.5" in inspect_card().problem


def test_an_old_driver_is_explained_before_trials_start(machine, tmp_path):
    machine(error=OLD_DRIVER)
    run_here(tiny_space(), tmp_path / "auto", steps=1, reporter=(reporter := Notes()))
    assert any("too old for torch's CUDA 13.0. Update the driver to 580 or later" in note for note in reporter.notes)
    with pytest.raises(InputError, match=r"resources\.gpu.*580 or later"):
        run_here(tiny_space("resources.gpu=1"), tmp_path / "asked")


def test_a_machine_without_a_card_hears_nothing_of_it(machine, tmp_path):
    machine(error="Found no NVIDIA driver on your system. Please check that you have an NVIDIA GPU.")
    run_here(tiny_space(), tmp_path, steps=1, reporter=(reporter := Notes()))
    assert [note for note in reporter.notes if "CPU" in note] == []
