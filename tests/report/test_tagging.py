"""A study of taggers, from its files to its verdict and its page."""

import numpy as np
import pytest

from compalign_ray.errors import InputError
from compalign_ray.report.findings import find
from compalign_ray.report.mistakes import kind_of, shown_examples
from compalign_ray.report.predictions import predictions_table
from compalign_ray.report.runs import read_texts
from compalign_ray.report.verdict import answer
from compalign_ray.space.loading import load_space
from tests.support import read_study, run_here, weigh_ensembles

pytestmark = pytest.mark.slow


def sentence(number, first="ARG0"):
    """Return the lines of a sentence with two predicates, whose first word has the role `first` for `saw`."""
    rows = [
        ("Ada", "PROPN", f"_ {first} _"),
        ("saw", "VERB", "see.01 V _"),
        ("Bob", "PROPN", "_ ARG1 ARG0"),
        ("leave", "VERB", "leave.01 _ V"),
        (f"x{number}", "NUM" if first == "ARG0" else "SYM", "_ _ _"),
    ]
    lines = ([str(n), word, "_", tag, *"__0___", *roles.split()] for n, (word, tag, roles) in enumerate(rows, 1))
    return "".join("\t".join(line) + "\n" for line in lines) + "\n"


def space_in(folder, *changes):
    """The second test sentence has a role and a part of speech that train lacks."""
    splits = {"train": map(sentence, range(24)), "dev": map(sentence, (30, 31))}
    for split, sentences in (splits | {"test": [sentence(40), sentence(41, "ARGA"), sentence(42)]}).items():
        (folder / f"{split}.conllu").write_text("".join(sentences))
    space = {
        "task": {"format": "propositions", "path": str(folder)},
        "embeddings": {"L": {"learn": 4}},
        "grid": {"model": ["feature-crf", "bilstm-tagger"]},
        "fixed": {"hidden": 8, "lr": 0.05, "batch_size": 2, "C": 3},
        "asha": {"max_epochs": 2, "grace_epochs": 2},
        "confirm": {"seeds": 3, "ensemble": True},
    }
    return load_space(space, changes)


def results(space, out):
    snapshot = run_here(space, out)
    study = read_study(out)
    findings = find(study, snapshot)
    baseline = findings.tested["feature-crf"]
    examples = shown_examples(read_texts(study, baseline.runs.fold_sizes))
    errors = kind_of(baseline.runs).errors([baseline], examples, snapshot.plan.labels)
    return snapshot, findings, errors, predictions_table(study, snapshot, findings)


def test_roles_are_resampled_by_sentence_and_one_that_train_lacks_is_missed(tmp_path, monkeypatch):
    weigh_ensembles(monkeypatch)
    snapshot, findings, errors, table = results(space_in(tmp_path), tmp_path / "out")
    assert "Train lacks these labels of the test split, so they count as missed: ARGA." in snapshot.plan.notes
    for name in ("feature-crf", "ensemble"):
        runs = findings.tested[name].runs
        assert runs.mean == pytest.approx(8 / 9)
        assert runs.units.tolist() == np.arange(3).repeat(10).tolist()
    assert findings.comparisons["bilstm-tagger"].difference.documents == 3
    assert "on 9 spans" in answer(snapshot, findings)

    (worst,) = errors.worst
    expected = {"missed": "Ada: (not in train)", "added": "Ada: ARG0", "predicate": "saw", "sentence": 2}
    assert expected.items() <= worst.items()
    assert [(row["class"], row["precision"], row["recall"], row["support"]) for row in errors.classes[1:]] == [
        ("ARG0", "0.833", "1.000", 5),
        ("ARG1", "1.000", "1.000", 3),
    ]
    assert "Ada: (not in train)" in (tmp_path / "out/report.html").read_text()
    row = table.select(["sentence", "predicate", "position", "word", "label"]).to_pylist()[17]
    assert [*row.values()] == [2, 4, 3, "Bob", "B-ARG0"]


def test_plain_tags_are_scored_by_token(tmp_path):
    space = space_in(
        tmp_path, "task.format=conllu", "task.target=upos", "grid.model=[feature-crf]", "confirm={seeds: 1}"
    )
    _, findings, errors, _ = results(space, tmp_path / "out")
    assert findings.tested["feature-crf"].runs.mean == pytest.approx(14 / 15)
    assert findings.majority.score == pytest.approx(6 / 15)
    assert [row["label → prediction"] for row in errors.worst] == ["x41: (not in train) → NUM"]
    assert errors.matrix["(not in train)"] == [1, 0, 0, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("confirm.student=true", "cannot tag tokens"),
        ("grid.model=[bilstm-max]", "is not a tagger. Use fine-tune, quick-tune, bilstm-tagger, feature-crf"),
        ("fixed.preprocess=lemma", "the corpus's own tokens"),
        ("embeddings.L={tokens: some/encoder, max_length: 64}", "max_length.*reads every token"),
    ],
)
def test_what_a_tagger_cannot_do_is_refused(change, message, tmp_path):
    with pytest.raises(InputError, match=message):
        space_in(tmp_path, change)
