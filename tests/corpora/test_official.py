import gzip
import json
import shutil
import zipfile

import pytest

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from tests.support import DATA, needs_data


def load(format, path, **keys):
    return load_corpus(TaskSpec(format=format, path=str(path), **keys), 0, SILENT)


@pytest.fixture
def imdb(tmp_path):
    for split, labels in (("train", ("pos", "neg", "unsup")), ("test", ("pos", "neg"))):
        for label in labels:
            (folder := tmp_path / "aclImdb" / split / label).mkdir(parents=True)
            for number in range(20):
                (folder / f"{number}_7.txt").write_text(f"{split} {label}\u0085{number}<br />end", "utf-8")
    (tmp_path / "aclImdb/train/pos/._0_7.txt").write_bytes(b"\x00\xff")
    (tmp_path / "aclImdb/train/urls_pos.txt").write_text("not a review")
    return tmp_path / "aclImdb"


def test_imdb_is_the_same_from_its_folder_and_its_archives(imdb):
    corpus = load("imdb", imdb)
    assert {name: len(rows) for name, rows in corpus.splits.items()} == {"train": 36, "dev": 4, "test": 40}
    assert corpus.labels == ["neg", "pos"]
    assert corpus.splits["test"]["text"][0].as_py() == "test neg\u00850\nend"
    for kind in ("gztar", "zip"):
        assert load("imdb", shutil.make_archive(str(imdb), kind, imdb.parent, "aclImdb")) == corpus


def test_dev_can_come_from_test_as_in_the_thesis(imdb):
    splits = load("imdb", imdb, dev_from="test").splits
    assert [len(rows) for rows in splits.values()] == [40, 20, 20]
    assert not set(splits["dev"]["text"].to_pylist()) & set(splits["test"]["text"].to_pylist())


def test_an_archive_cut_short_or_of_something_else_is_refused(imdb, tmp_path):
    archive = tmp_path / shutil.make_archive(str(imdb), "gztar", imdb.parent, "aclImdb")
    with pytest.raises(InputError, match=r"holds no snli_1\.0_train"):
        load("snli", archive)
    archive.write_bytes(archive.read_bytes()[:900])
    with pytest.raises(InputError, match="cut short"):
        load("imdb", archive)


def test_snli_is_the_same_in_each_form(tmp_path):
    rows = [("neutral", 'A "dog runs', "Un café"), ("-", "no", "majority"), ("entailment", "A cat", "An animal")]
    fields = ("gold_label", "sentence1", "sentence2")
    forms = {
        "jsonl": "".join(json.dumps(dict(zip(fields, row, strict=True))) + "\n" for row in rows),
        "txt": "\ufeff" + "".join("\t".join(row) + "\r\n" for row in (fields, *rows)),
    }
    with zipfile.ZipFile(tmp_path / "snli.zip", "w") as archive:
        for form, text in forms.items():
            (tmp_path / form).mkdir()
            for split in ("train", "dev", "test"):
                (tmp_path / form / f"snli_1.0_{split}.{form}.gz").write_bytes(gzip.compress(text.encode()))
                archive.writestr(f"snli_1.0/snli_1.0_{split}.{form}", text)
                archive.writestr(f"__MACOSX/snli_1.0/._snli_1.0_{split}.{form}", b"\xff")
    for path in ("jsonl", "txt", "snli.zip"):
        train = load("snli", tmp_path / path).splits["train"].select(["label", "text", "text2"])
        assert [tuple(row.values()) for row in train.to_pylist()] == [rows[0], rows[2]]
    (tmp_path / "jsonl/snli_1.0_dev.jsonl.gz").write_bytes(gzip.compress(forms["jsonl"][:-9].encode()))
    with pytest.raises(InputError, match=r"snli_1\.0_dev\.jsonl\.gz, line 3"):
        load("snli", tmp_path / "jsonl")


@needs_data
@pytest.mark.slow
def test_the_real_corpora_have_their_published_sizes():
    imdb = load("imdb", DATA / "imdb/aclImdb_labeled.tar.gz").splits
    assert (len(imdb["train"]) + len(imdb["dev"]), len(imdb["test"])) == (25_000, 25_000)
    assert [len(rows) for rows in load("snli", DATA / "snli").splits.values()] == [6514, 9842, 9824]
