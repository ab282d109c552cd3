"""What a model takes in Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from compalign_ray import api
from compalign_ray.errors import InputError
from compalign_ray.inference.given_texts import text_columns

TEXTS = ["good1 word7", None, "bad1 word7 unknown"]


@pytest.fixture(scope="module")
def model():
    return api.load_model(Path(__file__).parents[1] / "fixtures/v1/model")


@pytest.mark.parametrize(
    "given",
    [
        *([TEXTS[0], missing, TEXTS[2]] for missing in (None, np.nan, np.float32("nan"), pd.NA, pd.NaT, "", " ")),
        np.array(TEXTS),
        pd.Series(TEXTS, index=[7, 0, 3]),
        pd.Series(TEXTS, dtype="category"),
        pd.Series(TEXTS).str.split(),
        pd.DataFrame({0: [1, 2, 3], "Text": TEXTS}),
        pa.array(TEXTS),
        pa.table({"text": TEXTS}),
        {"text": TEXTS},
    ],
)
def test_a_missing_text_gets_no_prediction_in_any_container(given, model):
    result = model.predict(given)
    assert result.labels == ["positive", None, "negative"]
    np.testing.assert_allclose(result.probabilities[:, 0], [0.35709169, np.nan, 0.5344339], atol=1e-5)


def test_no_rows_and_only_missing_rows_keep_their_shape(model):
    assert model.predict(pd.Series([])).probabilities.shape == (0, 2)
    assert model.predict([None]).labels == [None]


def test_numbers_and_bytes_are_read_as_a_tables_cells_are():
    assert text_columns([iter([7, 7.0, np.int64(7), b"7", "\ud800"])], ["text"]) == [["7", "7", "7", "7", "?"]]


def test_pairs_come_as_one_table_or_two_lists_of_one_length():
    assert text_columns([pd.DataFrame({"b": ["y"], "a": ["x"]})], ["a", "b"]) == [["x"], ["y"]]
    with pytest.raises(InputError, match="have 1 and 2 texts"):
        text_columns([["x"], ["y", "z"]], ["a", "b"])


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *((odd, "one list of texts") for odd in ("good1", None, 7, {"good1"}, np.array([["a", "b"]]))),
        (pd.DataFrame({"texts": ["good1"]}), "has no column 'text'. Did you mean 'texts'"),
        (["good1", ["bad1", "word7"]], "Row 1 of 'text', counting from 0, is of type list"),
        ([object()], "Row 0 of 'text'"),
    ],
)
def test_anything_else_is_named(given, message, model):
    with pytest.raises(InputError, match=message):
        model.predict(given)
