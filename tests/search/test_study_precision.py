"""The precision that a study gets if its space names none, and keeps from then on."""

import pytest

from compalign_ray.preparation import precision
from compalign_ray.preparation.precision import choose_precision
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.search.in_process import InProcess
from compalign_ray.search.on_ray import nodes
from compalign_ray.search.on_ray.nodes import NodeKind
from compalign_ray.training import cards
from compalign_ray.training.cards import Card
from tests.encoders.tiny import tiny_encoder
from tests.support import read_study, run_here, tiny_space

L4, T4, NONE = Card(memory=24, has_bfloat16=True), Card(memory=16), Card(problem="there is none")


@pytest.mark.parametrize(
    ("card", "changes", "expected"),
    [
        (NONE, [], "float32"),
        (NONE, ["precision=auto"], "bfloat16"),
        (L4, [], "bfloat16"),
        (L4, ["precision=float32"], "float32"),
        (L4, ["resources.gpu=0"], "float32"),
        (T4, [], "float32"),
        (T4, ["precision=auto"], "float32"),
    ],
)
def test_the_default_follows_the_card_and_only_auto_follows_the_processor(card, changes, expected, monkeypatch):
    monkeypatch.setattr(cards, "inspect_card", lambda: card)
    monkeypatch.setattr(precision, "processor_has_bfloat16", lambda: True)
    assert choose_precision(tiny_space(*changes).space, None) == expected


def workers(**resources):
    return {"available_node_types": {"worker": {"resources": resources, "max_workers": 2}}}


@pytest.mark.parametrize(
    ("live", "config", "expected"),
    [
        ([NodeKind(2, 0)], workers(CPU=4, GPU=1), True),
        ([NodeKind(2, 0), NodeKind(4, 1)], {}, True),
        ([NodeKind(2, 0), NodeKind(4, 1, id="unusable")], {}, False),
        ([NodeKind(2, 0)], workers(CPU=4), False),
        ([NodeKind(2, 0), NodeKind(4, 0)], {"provider": {"worker_ips": ["a"]}}, False),
        ([NodeKind(2, 0)], {"provider": {"worker_ips": ["a"]}}, True),
        ([NodeKind(2, 0)], workers(), True),
        ([NodeKind(0, 0)], {}, True),
    ],
    ids=["to be started", "up", "unusable", "CPUs", "a lab of CPUs", "yet to join", "of unknown size", "a head alone"],
)
def test_a_cluster_is_judged_by_its_workers_and_not_by_its_head(live, config, expected):
    assert nodes.may_have_cards(live, {"unusable": NONE}, config) == expected


@pytest.mark.slow
def test_a_cpus_default_ids_are_those_of_float32_and_a_cards_differ_only_for_encoders(tmp_path, monkeypatch):
    def ids(*changes):
        views = f"embeddings.T={{tokens: {encoder}}}", "grid={model: [cnn], views: [A, T]}"
        space = tiny_space(*views, *changes)
        return [cell.trials[0].id for cell in make_plan(space, prepare(space, SILENT)).cells]

    encoder = tiny_encoder(tmp_path)
    on_cpu = ids()
    assert on_cpu == ids("precision=float32")
    monkeypatch.setattr(cards, "inspect_card", lambda: L4)
    assert ids() == ids("precision=bfloat16")
    assert [ours == theirs for ours, theirs in zip(ids(), on_cpu, strict=True)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "later", "folds"),
    [("tf32", None, []), (None, "bfloat16", ["task.folds=2", "task.test=null", "task.limit={train: 100}"])],
)
def test_a_study_keeps_its_precision_on_other_machines_until_its_space_names_one(
    first, later, folds, tmp_path, monkeypatch
):
    def run(on_cards, *changes):
        monkeypatch.setattr(InProcess, "card_precision", lambda *_: on_cards)
        run_here(tiny_space("grid={model: [linear-probe], views: [A]}", *folds, *changes), tmp_path)
        return read_study(tmp_path).description()["space"]["precision"]

    assert run(first) == run(later) == (first or "float32")
    assert run(later, "precision=bfloat16") == "bfloat16"
