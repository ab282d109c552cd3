"""Several text columns, and numbers and categories beside them, from the file to the matrix that models read."""

import json
import math
import random

import numpy as np
import pyarrow as pa
import pytest

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.corpora.features.coding import ColumnCode, FeatureCoder
from compalign_ray.corpora.features.columns import FEATURE
from compalign_ray.corpora.features.evidence import explained_share
from compalign_ray.corpora.features.fitting import FAINT_WEIGHT, fit_coder
from compalign_ray.corpora.features.numbers import NumberStyle
from compalign_ray.corpora.row_layout import RowLayout
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.task import TaskSpec
from compalign_ray.errors import InputError
from compalign_ray.progress import SILENT
from compalign_ray.tasks.label import LABEL
from tests.corpora.orders import orders, write_columns


def code_of(cells, labels):
    (code,) = fit_coder(pa.table({f"{FEATURE}x": cells, "label": list(map(str, labels))}), LABEL).columns
    return code


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (
            ["1,234", "950", "$12,345.50", "-$3", "(4.5)", "\N{MINUS SIGN}2", "+.5"],
            [1234, 950, 12345.5, -3, -4.5, -2, 0.5],
        ),
        (["1.234", "12,5", "1.234,50 €", "1\N{NO-BREAK SPACE}234,5", "0,125"], [1234, 12.5, 1234.5, 1234.5, 0.125]),
        (["1,234", "12,5"], [1.234, 12.5]),
        (["1.234", "2", "3.125"], [1.234, 2, 3.125]),
        (["950", "1.234", "2.000", "3.500", "12.001", "7.250"], [950, 1234, 2000, 3500, 12001, 7250]),
        (["1'234.5", "12,34,567", "1.234.567", "1e3", "1.5E-2", "007"], [1234.5, 1234567, 1234567, 1000, 0.015, 7]),
        (["3", "1.200", "45-"], [3, 1200, -45]),
        (["15%", "2.5 %"], [0.15, 0.025]),
        (["3 kg", "4.5kg", "7", "500 g"], [3, 4.5, 7, math.nan]),
        (["EUR 5", "6 EUR"], [5, 6]),
        (["2024-01-02", "1.2.2024", "1.2.3", "12:30", "555 0100", "1,2,3", "inf", "1e999", "$", "-"], [math.nan] * 10),
    ],
)
def test_numbers_are_read_as_people_write_them(cells, numbers):
    style = NumberStyle.of(cells)
    np.testing.assert_allclose([style.read(cell) for cell in cells], numbers)


def test_no_cell_breaks_a_code():
    rng = random.Random(0)
    cells = ["".join(rng.choices("0019.,,'  -+e$%()€x²٣", k=rng.randrange(7))) for _ in range(1000)]
    matrix = code_of([str(n * 1.5) for n in range(100)], np.arange(100) > 50).matrix(cells)
    assert ((matrix >= 0) & (matrix <= 1)).all()


def test_a_number_is_a_ramp_between_each_two_knots():
    code = code_of(["1", "2", "4", "n/a", ""] * 10, "abbcc" * 10)
    assert (code.knots, code.categories) == ([1, 2, 4], [""])
    expected = {
        "-50": [0, 0, 0, 0],
        "1.5": [0.5, 0, 0, 0],
        "3": [1, 0.5, 0, 0],
        "1e9": [1, 1, 0, 0],
        "NULL": [1, 0, 1, 0],
        "ask": [1, 0, 0, 1],
    }
    assert code.matrix(list(expected)).tolist() == list(expected.values())
    assert list(filter(code.is_unreadable, expected)) == ["ask"]


def test_an_outlier_flattens_no_ramp_of_the_usual_values():
    code = code_of([*map(str, np.arange(399) + 0.5), "1e12"], np.arange(400) // 100)
    low, high = code.matrix(["380", "390"])
    assert (high - low).sum() > 0.3


def test_rare_and_unseen_categories_share_a_flag():
    code = code_of(["Chat"] * 20 + ["chat ", "NA", "NA", "NA", "fax"] + ["7.0"] * 15, "a" * 21 + "b" * 19)
    assert code.categories == ["chat", "7", "na"]
    assert code.matrix(["CHAT", "7", "NA", "fax", "pigeon", ""]).argmax(1).tolist() == [0, 1, 2, 3, 3, 3]


def test_whole_numbers_are_categories_only_if_their_values_say_more_than_their_sizes():
    rng = np.random.default_rng(0)
    numbers = rng.integers(100, 160, 600)
    cells = list(map(str, numbers))
    assert len(code_of(cells, numbers % 2).categories) == sum(np.bincount(numbers) >= 3)
    by_size = code_of(cells, numbers + rng.normal(0, 10, 600) > 130)
    assert (by_size.categories, by_size.weight) == ([], 1)
    assert code_of(cells, rng.integers(2, size=600)).weight == FAINT_WEIGHT


def test_the_explained_share_is_that_of_a_plain_loop_over_held_out_rows():
    rng = np.random.default_rng(0)
    values = rng.integers(5, size=80)
    outcomes = (values + rng.integers(2, size=80)) % 3

    def loss(row, weight):
        others = np.delete(outcomes, row)[np.delete(values, row) == values[row]]
        prior = np.mean(outcomes == outcomes[row])
        return -math.log((sum(others == outcomes[row]) + weight * prior) / (len(others) + weight))

    after = min(sum(loss(row, weight) for row in range(80)) for weight in (0.03, 0.3, 3, 30, 300))
    assert explained_share(values, outcomes) == pytest.approx(1 - after / sum(loss(row, 1e12) for row in range(80)))


def test_a_coder_survives_json():
    columns = orders()
    train = pa.table({"label": columns["team"], **{FEATURE + name: columns[name] for name in ("price", "channel")}})
    coder = fit_coder(train, LABEL)
    cells = [columns["price"], columns["channel"]]
    loaded = FeatureCoder.load(json.loads(json.dumps(coder.stored(), allow_nan=False)))
    np.testing.assert_array_equal(loaded.matrix(cells), coder.matrix(cells))


def test_a_row_is_answered_if_it_has_its_texts_or_a_feature():
    layout = RowLayout(["subject", "body", "reply"], ["price"], paired=True)
    columns = [["a", "", "", "", ""], ["", "b", "", "b", " "], ["c", "c", "c", "", ""], ["", "", "", "", "5"]]
    assert layout.answerable(columns) == [0, 1, 4]


def corpus_of(tmp_path, columns, **keys):
    file = write_columns(tmp_path / "t.csv", columns)
    keys = {"text": ["subject", "body"], "features": ["price", "channel"], "label": "team"} | keys
    return load_corpus(TaskSpec.model_validate({"format": "table", "train": str(file), **keys}), 0, SILENT)


def test_rows_without_a_text_are_kept_and_are_no_copies_of_one_another(tmp_path):
    columns = orders(400)
    columns["channel"] = ["chat"] * 400
    columns["body"][:200] = columns["subject"][:200] = [""] * 200
    corpus = corpus_of(tmp_path, columns, features=["channel"])
    assert sum(map(len, corpus.splits.values())) == 400
    assert all("\n\n" in rows["text"].to_pylist() for rows in corpus.splits.values())
    assert not any("different labels" in note or "also stand" in note for note in corpus.notes)
    assert "210 rows have no text" in " ".join(corpus_of(tmp_path, columns, features=[]).notes)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"features": ["prize"]}, r"no column 'prize'.*price.*task\.features"),
        ({"text": ["subject", "bodies"]}, r"no column 'bodies'.*task\.text"),
        ({"features": ["price", "price"]}, "names a column twice"),
        ({"features": ["team"]}, "'team' is also the label's column"),
        ({"features": ["TEAM"]}, "'team' has the label"),
        ({"features": ["body"]}, "'body' is also a text's column"),
    ],
)
def test_columns_that_cannot_be_read_are_refused(tmp_path, keys, message):
    with pytest.raises((InputError, ValueError), match=message):
        corpus_of(tmp_path, orders(60), **keys)


def test_a_typed_number_keeps_its_fraction_in_a_column_of_decimal_commas(tmp_path):
    code = ColumnCode("price", [], NumberStyle(","), [0, 20, 20_000])
    typed, written, thousands = code.matrix([*as_cells([12.345]), "12,345", "12.345"]).tolist()
    assert typed == written != thousands
    rows = [{"text": f"text {n}", "price": n + 0.125, "label": n % 2} for n in range(40)]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = TaskSpec.model_validate({"format": "table", "train": str(tmp_path / "t.jsonl"), "features": ["price"]})
    cells = load_corpus(task, 0, SILENT).splits["train"][FEATURE + "price"].to_pylist()
    assert {code.style.read(cell) % 1 for cell in cells} == {0.125}


@pytest.mark.parametrize(
    ("rule", "both", "count"), [("joined", False, 40), ("joined", True, 21), ("as-given", False, 20)]
)
def test_keys_that_differ_in_case_are_one_column_unless_an_object_has_both(rule, both, count, tmp_path):
    rows = [{"Text" if n % 2 else "text": f"text {n}", "label": n % 4} for n in range(40)]
    rows[-1] |= {"text": "another"} if both else {}
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    task = TaskSpec.model_validate(
        {"format": "table", "train": str(tmp_path / "t.jsonl"), "rules": {"json_keys": rule}}
    )
    assert len(task.reader.read(task, 0, SILENT)[0]) == count
