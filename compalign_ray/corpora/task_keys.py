"""The keys of a space's `task`. `task.TaskSpec` checks them against the format."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from compalign_ray.corpora.languages import check_language
from compalign_ray.corpora.rules import Rules
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tables.dates import DateOrder
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.section import Count, Section, no_flag

MAX_FOLDS = 100


def _listed(value: Any) -> list[str]:
    return as_cells(value if isinstance(value, list) else [value])


def _column_or_columns(value: Any) -> Any:
    """A list of one column is that column."""
    if not isinstance(value, list | tuple):
        return value
    if not value or len(set(as_cells(value))) < len(value):
        raise ValueError("Name a column, or list different columns.")
    return value[0] if len(value) == 1 else as_cells(value)


def _file_or_files(value: Any) -> Any:
    """A list of one file is that file."""
    if not isinstance(value, list | tuple):
        return value
    if not value or not all(isinstance(file, str) for file in value) or len(set(value)) < len(value):
        raise ValueError("Name a file, or list different files.")
    return value[0] if len(value) == 1 else list(value)


def _label_map(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ValueError("Give each spelling its class, as in {Card Arrival: card_arrival}. `label` names a column.")
    classes = {}
    for spelling, name in zip(as_cells(value), value.values(), strict=True):
        if not isinstance(name, str | int | float) or not str(name).strip():
            raise ValueError(f"Give {spelling!r} the name of one class. To drop its rows, use task.leave_out.")
        classes[spelling.strip()] = as_cells([name])[0].strip()
    for spelling, name in classes.items():
        if classes.get(name, name) != name:
            raise ValueError(
                f"{spelling!r} becomes {name!r}, which itself becomes {classes[name]!r}. Give each its final class."
            )
    return classes


def _different_columns(value: Any) -> list[str]:
    names = [] if value is None else _listed(list(value) if isinstance(value, tuple) else value)
    if len(set(names)) < len(names):
        raise ValueError("It names a column twice. List each once.")
    return names


def _fold_count(value: Any) -> Any:
    if value != "auto" and not (type(value) is int and 2 <= value <= MAX_FOLDS):
        raise ValueError(f"Give auto, or a whole number from 2 to {MAX_FOLDS}.")
    return value


class Limit(Section):
    train: Count | None = None
    dev: Count | None = None
    test: Count | None = None


class TaskKeys(TableOptions):
    format: str
    target: str | None = None
    path: str | None = None
    train: Annotated[str | list[str] | None, BeforeValidator(_file_or_files)] = None
    dev: str | None = None
    test: str | None = None
    text: Annotated[str | list[str], BeforeValidator(_column_or_columns)] = "text"
    """The column of the text, or several that are read as one text."""
    text2: str | None = None
    features: Annotated[list[str], BeforeValidator(_different_columns)] = []  # noqa: RUF012
    """Numeric and categorical columns, which every model reads beside the text."""
    label: Annotated[str | list[str], BeforeValidator(_column_or_columns)] = "label"
    """The column of the label, or a column for each label, which marks the rows that have it."""
    label_separator: Annotated[str, Field(min_length=1)] | None = None
    numeric_labels: bool | None = None
    """Whether labels that are one number are one class. By default, 1 beside 1.0 is refused."""
    leave_out: dict[str, Annotated[list[str], BeforeValidator(_listed)]] = {}  # noqa: RUF012
    """For some columns, the values whose rows are not used."""
    labels: Annotated[dict[str, str], BeforeValidator(_label_map)] = {}  # noqa: RUF012
    """The class that each of some spellings stands for."""
    min_class_size: Count | None = None
    """A class with fewer training rows is left out. See `rare_classes` for the default."""
    group: str | None = None
    id: str | None = None
    """The column that names each row in messages, in the report and in `predictions.parquet`."""
    date: str | None = None
    """The column by which dev and test are the latest rows."""
    date_order: DateOrder | None = None
    """How to read 01/02/2024 in a file whose other dates do not settle that."""
    split_seed: Annotated[int, BeforeValidator(no_flag), Field(ge=0, lt=2**31)] | None = None
    """It draws the splits, in place of the space's `seed`."""
    folds: Annotated[int | Literal["auto"] | None, BeforeValidator(_fold_count)] = None
    """The number of folds that take the place of a test split. Under `auto`, the run's budget decides."""
    fold: Count | None = None
    """The one fold to test on, from 1. By default a run takes each in turn."""
    limit: Limit = Limit()
    language: Annotated[str, AfterValidator(check_language)] = "en"
    metric: str = "accuracy"
    dev_from: Literal["train", "test"] = "train"
    unlabelled: str | None = None
    tags: Literal["given", "predicted"] = "given"
    parser: str | None = None
    rules: Rules = Rules()

    @property
    def train_files(self) -> list[str]:
        return [self.train] if isinstance(self.train, str) else self.train or []

    @property
    def source(self) -> str:
        """What messages call the training data."""
        return ", ".join(self.train_files) or self.path or self.format

    @property
    def text_parts(self) -> list[str]:
        return [self.text] if isinstance(self.text, str) else self.text

    @property
    def label_columns(self) -> list[str]:
        return [self.label] if isinstance(self.label, str) else self.label

    @property
    def by_majority(self) -> bool:
        return self.rules.annotations == "majority"

    @property
    def joins_keys(self) -> bool:
        return self.rules.json_keys == "joined"


COMMON_KEYS = ("format", "target", "limit", "language", "metric", "dev_from", "split_seed", "rules")
"""Every format takes these."""
