import pytest

from compalign_ray.errors import InputError
from compalign_ray.space.loading import SHIPPED, load_space

SPACE = """\
task:
  format: table
  train: train.csv
embeddings:
  F: {path: f.vec}
  G: {learn: 5}
grid:
  model: [lstm-classify, align-embed-shared]
  views: [F+G]
search:
  lr: {loguniform: [1e-4, 3e-3]}
"""


@pytest.fixture
def write(tmp_path):
    def write(text=SPACE, encoding="utf-8"):
        for name in ("train.csv", "f.vec"):
            (tmp_path / name).touch()
        (tmp_path / "space.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "space.yaml"

    return write


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("grid:", "gird:", "line 7: gird: There is no such key. Did you mean 'grid'?"),
        ("  train:", "  trian:", "line 3: task.trian: There is no such key. Did you mean 'train'?"),
        (
            "-shared]",
            "-shard]",
            "line 8: grid.model[1]: 'align-embed-shard' is not valid. Did you mean 'align-embed-sh",
        ),
        ("train.csv", "trian.csv", "trian.csv. Did you mean 'train.csv'?"),
        ("[F+G]", "[F+W]", "line 9: grid.views[0]: 'F+W' is not valid. `embeddings` has no view 'W'."),
        ("[F+G]", "[F+G, G+F]", "grid.views[1]: 'G+F' repeats an earlier value"),
        ("[lstm-classify, align-embed-shared]", "{choice: [lstm-classify]}", "Models cannot be drawn"),
        ("[F+G]", "[]", "The list is empty"),
        ("table", "csv", "line 2: task.format: 'csv' is not valid. Choose from: imdb"),
        ("format: table", "format: imdb", "line 3: task.train: The format imdb does not use it"),
        ("{path: f.vec}", "f.vec", "For a file of your own, write {path: f.vec}"),
        ("{learn: 5}", "{learn: 5, dim: 3}", "embeddings.G.dim: It does not go with `learn`"),
        ("[1e-4, 3e-3]", "[3e-3, 1e-4]", "the lower one first"),
        ("loguniform", "log_uniform", "Did you mean 'loguniform'?"),
        ("search:", "fixed:", "A distribution stands directly under a key of `search`"),
        ("  model: [lstm-classify, align-embed-shared]\n", "", "grid: Name a model"),
        ("f.vec", "'s3://key:hunter2@bucket/f.vec'", "line 5: embeddings.F.path: An s3:// address holds only"),
        ("", "fixed: {hiden: 5}", "line 12: fixed.hiden: There is no such parameter. Did you mean 'hidden'?"),
        ("", "fixed: {hidden: 1.5}", "Give a whole number from 1 to 4096."),
        ("", "fixed: {hidden: true}", "Give a whole number"),
        ("", "fixed: {hidden: [1, 2]}", "A list belongs in `grid` or `search`"),
        ("", "fixed: {lr: 0.1}", "fixed.lr: It is also in `search`"),
        ("", "fixed: {epochs: 3}", "Set asha.max_epochs"),
        ("", "fixed: {window: 5, window_step: 9}", "would skip words"),
        ("", "fixed: {noise: {kind: gumbel, scale: 1, variance: 1}}", "either variance or scale"),
        ("", "fixed: {noise: gausian}", "Did you mean 'gaussian'?"),
        ("", "samples: 0", "line 12: samples: 0 is not valid"),
        ("", "samples: 1000000000", "the limit is 100,000"),
        ("", "resources: {gpu: 1.5}", "resources.gpu: Give auto, 0, 1"),
        ("", "confirm: {reference: {model: align-embed-separate}}", "No cell has"),
        ("", "overrides: [{where: {hidden: 3}, set: {layers: 2}}]", "overrides[0].where.hidden: Cells are picked"),
        ("", "search: {}", "line 12: the key 'search' is given twice"),
        ("", "\tseed: 1", "line 12: found character"),
        ("", "x: &a [*a]", "too large or too deep"),
    ],
)
def test_a_fault_is_named_with_its_place_and_its_fix(write, old, new, message):
    path = write(SPACE.replace(old, new) if old else SPACE + new)
    with pytest.raises(InputError) as error:
        load_space(path)
    assert str(error.value).startswith(f"{path}, line ")
    assert message in str(error.value)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_space_saved_on_windows_is_the_same_space(write, encoding):
    clean = load_space(write())
    assert load_space(write(SPACE.replace("\n", "\r\n"), encoding)) == clean


def test_scalars_mean_what_people_mean(write):
    text = SPACE.replace("  train:", "  language: no\n  label: 007\n  text: 2020\n  train:") + "name: 2026-01-01"
    space = load_space(write(text)).space
    assert (space.task.language, space.task.label, space.task.text) == ("no", "007", "2020")
    assert (space.name, space.search["lr"]) == ("2026-01-01", {"loguniform": [0.0001, 0.003]})


def test_paths_in_the_file_start_from_it_and_paths_in_set_from_here(write, tmp_path, monkeypatch):
    (here := tmp_path / "here").mkdir()
    (here / "other.csv").touch()
    monkeypatch.chdir(here)
    space = load_space(write(), ["task.dev=other.csv"]).space
    assert (space.task.train, space.task.dev) == (str(tmp_path / "train.csv"), str(here / "other.csv"))


def test_set_moves_a_parameter_removes_a_key_and_owns_its_faults(write):
    space = load_space(write(), ["fixed.lr=1e-2", "grid.views=null"]).space
    assert (space.fixed, space.search, list(space.grid)) == ({"lr": 0.01}, {}, ["model"])
    for change, message in [
        ("asha.max_epoch=3", "Did you mean 'max_epochs'"),
        ("fxed.lr=1", "'fixed'"),
        ("lr", "key="),
    ]:
        with pytest.raises(InputError, match=f"^--set.*{message}"):
            load_space(write(), [change])


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED.glob("*.yaml")))
def test_shipped_spaces_load_by_name(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # Some spaces read the user's own copy of a corpus.
    for folder in ("sick", "semeval2010-task8", "sst", "trec", "cr", "mpqa", "tweeteval-emotion", "wnut17", "up-ewt"):
        (tmp_path / folder).mkdir()
        for file in ("train.csv", "dev.csv", "test.csv", "all.csv.gz"):
            (tmp_path / file).touch()
            (tmp_path / folder / file).touch()
    for expansion in load_space(name).tasks.values():
        assert expansion.space.name == name
        tuned = [cell for cell in expansion.cells if cell.values["model"] not in ("ngram-linear", "feature-crf")]
        assert len({len(cell.trials) for cell in tuned}) == 1
