"""Views from an encoder, and fine-tuning, in whole studies."""

import json
import shutil
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from compalign_ray import api
from compalign_ray.encoders.encoder import Encoder, Request
from compalign_ray.encoders.files import locate
from compalign_ray.inputs.demo import generate
from compalign_ray.models.shards import NO_ROW, Shards
from compalign_ray.preparation import encoding
from compalign_ray.preparation.encoding import Encodings, JobRunner
from compalign_ray.preparation.prepare import prepare
from compalign_ray.preparation.trial_ids import make_plan
from compalign_ray.progress import SILENT
from compalign_ray.report.runs import stored_predictions
from compalign_ray.training import cards
from tests.encoders.tiny import tiny_encoder
from tests.lecture import lecture_space, needs_parser
from tests.support import Notes, calibrated, invoke, numbers, read_study, run_arguments, run_here, tiny_space
from tests.treebanks import treebank_space

pytestmark = pytest.mark.slow
SHORT = ("samples=1", "asha.max_epochs=1", "task.limit={train: 64, dev: 20, test: 20}")


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """It reads 32 pieces, and many of the demo's texts have more."""
    return tiny_encoder(tmp_path_factory.mktemp("encoder"))


def views(encoder):
    return (
        f"embeddings={{A: {{path: 'generated:a.vec'}}, P: {{encoder: {encoder}, layer: [1, 2]}}, "
        f"T: {{tokens: {encoder}}}, U: {{tokens: {encoder}, layer: 1}}, S: {{words: {encoder}}}}}"
    )


def encoded(space, runner=None):
    prepared = prepare(space, SILENT)
    Encodings(prepared.variants.values()).complete(runner or JobRunner("cpu").run_all, SILENT)
    return prepared


def assert_export_repeats(space, tmp_path):
    snapshot = run_here(space, tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model", refit=False)
    model = api.load_model(tmp_path / "model")
    (trial,) = snapshot.confirmations(snapshot.plan.cells[0])
    stored = stored_predictions(read_study(tmp_path / "out"), snapshot, trial)["probabilities"]
    rows = prepare(space, SILENT).corpus.splits["test"]
    columns = [rows[name].to_pylist() for name in ("text", "text2")[: len(model.columns)]]
    np.testing.assert_allclose(model.predict(*columns).probabilities, calibrated(stored, model), atol=2e-3)
    suffixes = {path.suffix for path in (tmp_path / "model").rglob("[!.]*.*") if path.name != "seen-rows.bin"}
    assert suffixes <= {".json", ".md", ".safetensors", ".txt"}


@pytest.mark.parametrize(
    "changes",
    [
        ["grid={model: [lstm-classify], views: [T]}", "fixed.window=6", "fixed.input_noise=adversarial"],
        ["grid={model: [align-embed-shared], views: [T+A+U]}", "task.unlabelled=generated:dev.csv"],
        ["grid={model: [align-embed-separate], views: [A+T+P]}"],
        ["grid={model: [align-attention-shared], views: [S+T]}", "task.text2=TEXT"],
        ["grid={model: [align-attention-separate], views: [T+U]}"],
        ["grid={model: [cnn], views: [P+T]}", "task.text2=TEXT", "fixed.pairing=joined", "fixed.fusion=gcca"],
        ["grid={model: [tree-lstm], views: [T+A]}", "fixed.trees=balanced", "fixed.fusion=dme"],
        ["grid={model: [sum-of-words], views: [S]}", "fixed.tune_embeddings=true"],
        ["grid={model: [sentence-encoder]}", "fixed.input_noise=gumbel"],
        ["grid={model: [linear-probe], views: [P+T+S]}"],
        ["grid={model: [fine-tune]}", "fixed.input_noise=adversarial"],
        ["grid={model: [fine-tune]}", "task.text2=TEXT", "fixed.input_noise=rayleigh"],
        ["grid={model: [contrastive-tune]}", "task.text2=TEXT", "fixed.input_noise=adversarial"],
    ],
    ids=" ".join,
)
def test_a_model_on_an_encoder_trains_and_its_export_repeats_the_test_predictions(changes, encoder, tmp_path):
    assert_export_repeats(tiny_space(views(encoder), *SHORT, *changes), tmp_path)
    copies = list((tmp_path / "model").glob("encoders/*"))
    assert len(copies) == (0 if "views: [S]" in changes[0] else 1)


@needs_parser
@pytest.mark.parametrize(
    ("corpus", "model"),
    [("sst", "lstm"), ("semeval", "mv-rnn"), ("sick", "linear-probe"), ("sick", "fine-tune"), ("sick", "ngram-linear")],
)
def test_phrases_entities_and_scores_take_encoders(corpus, model, encoder, tmp_path):
    changes = (f"embeddings={{T: {{tokens: {encoder}}}}}", f"grid={{model: [{model}]}}", "asha.max_epochs=1")
    assert run_here(lecture_space(tmp_path, corpus, *changes), tmp_path / "out").complete


@needs_parser
def test_a_parser_reads_tokens_in_context(encoder, tmp_path):
    changes = (f"embeddings={{T: {{tokens: {encoder}}}}}", "grid={model: [transition-parser]}", "asha.max_epochs=1")
    run_here(treebank_space(tmp_path, "conllu", *changes, "fixed.input_noise=adversarial"), tmp_path / "out")
    api.export(tmp_path / "out", tmp_path / "model")
    (tree,) = api.load_parser(tmp_path / "model").parse(["The dog sleeps."])
    assert tree.count("\t0\t") == 1


def test_a_batch_holds_each_tokens_own_vector_whatever_the_shards(encoder, monkeypatch):
    monkeypatch.setattr(encoding, "SHARD_BYTES", 500)
    space = tiny_space(views(encoder), *SHORT, "grid={model: [cnn], views: [U]}", "fixed.normalize=false")
    variant = encoded(space).variants["plain"]
    learner = variant.learner(space.cells[0].trials[0])
    assert len(variant.data.splits["dev"].token_views["U"].parts) > 2
    (batch,) = learner.task.batches("dev", None)
    texts = zip(variant.texts["dev"].to_pylist(), variant.data.sentences("dev"), strict=True)
    alone = [Encoder(locate(str(encoder))).encode([text], [Request("tokens", 1)], [words])[0] for text, words in texts]
    np.testing.assert_allclose(learner.model.views(batch.texts)[0], np.concatenate(alone), atol=5e-3)


def test_shards_give_the_rows_of_the_whole():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(50, 3))
    rows = rng.integers(NO_ROW, 50, 300)
    expected = np.where(rows[:, None] == NO_ROW, 0, whole[rows])
    np.testing.assert_array_equal(Shards(np.split(whole, [1, 20, 21])).take(rows), expected)


def test_encoding_takes_one_pass_for_all_views_and_goes_on_from_its_shards(encoder, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPALIGN_CACHE", str(tmp_path))
    monkeypatch.setattr(encoding, "SHARD_BYTES", 1000)
    space = tiny_space(views(encoder), *SHORT, "grid={model: [cnn], views: [T+P, U]}")
    passes = []

    def interrupted(jobs, count):
        for number, job in enumerate(jobs):
            passes.append(job)
            yield number, JobRunner("cpu")(job)
            if len(passes) == 3:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        encoded(space, interrupted)
    prepared = encoded(space, interrupted)
    assert {len(job.views) for job in passes} == {3}
    assert sum(len(job.texts) for job in passes) == 104
    parts = prepared.variants["plain"].data.splits["train"].token_views["T"].parts
    assert not any(part.flags.owndata or part.flags.writeable for part in parts)  # mapped from the cache
    assert prepared.encoded_bytes() == sum(
        sum(part.nbytes for view in split.token_views.values() for part in view.parts) + split.text_views["P"].nbytes
        for split in prepared.variants["plain"].data.splits.values()
    )


def test_nothing_in_the_test_split_changes_a_search_trial(encoder, tmp_path):
    (tmp_path / "test.csv").write_text(generate("test.csv").read_text().replace("word", "other"))
    changes = (views(encoder), *SHORT, "grid={model: [cnn, fine-tune], views: [T+S+P]}")
    before = run_here(tiny_space(*changes), tmp_path / "a")
    after = run_here(tiny_space(*changes, f"task.test={tmp_path}/test.csv"), tmp_path / "b")
    common = {key for key, value in numbers(before).items() if numbers(after).get(key) == value}
    assert common == {trial.id for trial in before.trials() if trial.stage == "search"}
    assert common == numbers(before).keys() & numbers(after).keys()


def ids(*changes):
    space = tiny_space(*SHORT, *changes)
    return {cell.name: cell.trials[0].id for cell in make_plan(space, prepare(space, SILENT)).cells}


def test_an_id_follows_the_options_and_the_precision_and_not_the_folder(encoder, tmp_path):
    def one(model, options="", *changes, folder=encoder):
        view = f"embeddings={{T: {{tokens: {folder}{options}}}}}"
        return ids(view, f"grid={{model: [{model}]}}", *changes)[model]

    for model in ("cnn", "fine-tune"):
        others = [
            one(model, ", prefix: 'query: '"),
            one(model, ", max_length: 9"),
            one(model, ", max_length: 9, keep_end: 0.5"),
            one(model, "", "precision=bfloat16"),
        ]
        assert len({one(model), *others}) == 5
    assert one("cnn", ", layer: 1") != one("cnn") == one("cnn", ", layer: -1")
    assert one("cnn", folder=shutil.copytree(encoder, tmp_path / "moved")) == one("cnn")


def test_fine_tune_runs_once_for_each_encoder_that_the_grid_names(encoder):
    grid = "grid={model: [ngram-linear, linear-probe, lstm-classify, fine-tune], views: [P, T, T+A]}"
    space = tiny_space(views(encoder), grid)
    assert [(cell.name, cell.views) for cell in space.cells] == [
        ("ngram-linear", ""),
        *((f"linear-probe {names}", names) for names in ("P", "T", "T+A")),
        *((f"lstm-classify {names}", names) for names in ("T", "T+A")),
        ("fine-tune", "P"),
    ]
    assert "can undo an encoder's pretraining" in str(space.notes)


def test_fine_tuning_warms_up_decays_learns_and_resumes(encoder, tmp_path):
    changes = (views(encoder), "grid={model: [fine-tune]}", "samples=1", "confirm.seeds=0", "asha.max_epochs=9")
    space = tiny_space(*changes, "fixed.lr=0.01", "fixed.decay_epochs=2", "fixed.warmup=0.2")
    learner = prepare(space, SILENT).variants["plain"].learner(space.cells[0].trials[0])
    rates = [learner.rate(epoch, step) for epoch in (1, 2) for step in range(1, 6)]
    assert rates == pytest.approx([0.0025, 0.0075, *(0.01 * n / 16 for n in range(15, 0, -2))])
    before = {name: value.clone() for name, value in learner.model.named_parameters()}
    learner.advance(1)
    unchanged = [name for name, value in learner.model.named_parameters() if torch.equal(value, before[name])]
    assert unchanged == ["encoders.0.transformer.embeddings.word_embeddings.weight"]
    assert not run_here(space, tmp_path / "broken", steps=1).complete
    whole = run_here(space, tmp_path / "whole")
    assert whole.complete
    assert [len(epochs) for epochs, _ in numbers(whole).values()] == [2]
    assert numbers(run_here(space, tmp_path / "broken")) == numbers(whole)


def test_bfloat16_trains_near_float32_and_is_recorded(encoder, tmp_path):
    changes = (views(encoder), *SHORT, "grid={model: [linear-probe, fine-tune], views: [P]}", "confirm.seeds=0")
    losses = {}
    for precision in ("float32", "bfloat16"):
        snapshot = run_here(tiny_space(*changes, "fixed.lr=1e-4", f"precision={precision}"), tmp_path / precision)
        losses[precision] = [snapshot.history(trial).best.dev_loss for trial in snapshot.trials()]
        assert read_study(tmp_path / precision).description()["precision"] == precision
    assert losses["bfloat16"] == pytest.approx(losses["float32"], rel=0.05)
    assert all(a != b for a, b in zip(*losses.values(), strict=True))


def test_a_new_embedding_that_changes_a_cell_is_announced_and_shown(encoder, tmp_path):
    changes = (*SHORT, "grid={model: [sum-of-words]}")
    run_here(tiny_space(*changes), tmp_path)
    run_here(tiny_space(*changes, f"embeddings.T={{tokens: {encoder}}}"), tmp_path, reporter=(notes := Notes()))
    assert "sum-of-words has A+B+C+T in place of A+B+C" in str(notes.notes)
    assert "| sum-of-words | A+B+C+T |" in invoke("report", tmp_path, "--format", "markdown").stdout.replace("\\", "")
    assert "sum-of-words [A+B+C+T]" in (tmp_path / "report.html").read_text()


def test_plan_prices_the_encoding_without_doing_it(encoder, monkeypatch, tmp_path):
    monkeypatch.setenv("COMPALIGN_CACHE", str(tmp_path))
    grid = "grid={model: [ngram-linear, linear-probe, cnn, fine-tune], views: [T+P]}"
    answer = json.loads(invoke("plan", "demo", *run_arguments("", views(encoder), grid)[4:], "--json").stdout)
    assert 0 < answer["estimate"]["encoding_core_seconds"] < answer["estimate"]["core_seconds"]
    assert not (tmp_path / "encodings").exists()


@pytest.mark.parametrize(
    ("view", "message"),
    [
        ("{tokens: ENCODER/1_Pooling}", "embeddings.T: The encoder"),
        ("{tokens: ENCODER, layer: 7}", "has no layer 7"),
        ("{tokens: ENCODER, layer: [1, 2]}", "takes one layer"),
        ("{tokens: ENCODER, layer: last}", "Give a layer's number"),
        ("{words: ENCODER, max_length: 9}", "does not go with `words`"),
        ("{tokens: ENCODER, keep_end: 0.5}", "give `max_length` too"),
        ("{tokens: ENCODER, max_length: 2}", "no room for text"),
    ],
)
def test_a_faulty_view_gets_one_line_before_any_trial(view, message, encoder, tmp_path):
    changes = (f"embeddings.T={view.replace('ENCODER', str(encoder))}", "grid.views=[T]")
    (line,) = invoke(*run_arguments(tmp_path, *changes), code=2).stderr.splitlines()
    assert message in line
    assert not (tmp_path / "trials").exists()


def test_a_pass_on_a_card_is_priced_by_one_sample_on_the_cpu(encoder, monkeypatch):
    """So `predict_ms` compares a frozen encoder with a fine-tuned one, which is timed on the CPU too."""
    space = tiny_space(views(encoder), "grid={model: [linear-probe], views: [P]}", "precision=bfloat16")
    view = prepare(space, SILENT).variants["plain"].encoder_views["P"]
    monkeypatch.setattr(cards, "local_device", lambda: torch.device("cpu", 0))  # stands in for a card
    monkeypatch.setattr(encoding, "_seconds_a_byte", timing := Mock(return_value=0.5))
    runner = encoding.JobRunner()
    assert [runner(encoding.EncodeJob([view], ["abc"] * count, None)).cpu_seconds for count in (1, 3)] == [2, 6]
    ((timed_runner, job, _),) = [call.args for call in timing.call_args_list]
    assert (timed_runner.device, job.views[0].precision) == ("cpu", "float32")
    kept_off = encoding.JobRunner()(encoding.EncodeJob([replace(view, may_use_card=False)], ["abc"], None))
    assert timing.call_count == 1 and kept_off.cpu_seconds != 2
