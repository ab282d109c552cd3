"""Tell a file of tagged tokens from a table or from plain text, by its name and its first lines."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby, islice

from compalign_ray.corpora.readers.conllu import COLUMNS
from compalign_ray.corpora.readers.tagging.columns import without_header
from compalign_ray.corpora.readers.tagging.formats import CONLL_SUFFIXES
from compalign_ray.corpora.readers.tagging.headings import Header, mostly_repeats
from compalign_ray.corpora.readers.tagging.records import (
    Record,
    given_spans,
    given_tags,
    given_tokens,
    is_span,
    json_records,
)
from compalign_ray.corpora.readers.tagging.schemes import OUTSIDE, are_marked, place_and_label
from compalign_ray.errors import InputError

SAMPLED_LINES = 2000
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"|\s*(\[\s*)?\[\s*"(?:[^"\\]|\\.)*"\s*,\s*\{')
"""An object, or spaCy's pair of a text and an object, perhaps in an array."""
_CONLLU_WORD = re.compile(r"\d+\t(?:[^\t]+\t){5}(?:\d+|_)\t")
_CONLL_NAME = re.compile(rf"({'|'.join(map(re.escape, CONLL_SUFFIXES))})(\.\w{{2,3}})?\)?$")
_MOST = 0.9
_LEAST_SENTENCES = 3
_LEAST_WORDS = 3


def is_json(lines: Sequence[str]) -> bool:
    return bool(_JSON.match("".join(lines)))


def column_format(place: str, lines: Sequence[str]) -> str | None:
    """Return `conll`, `conllu` or `propositions` if a file with these first lines is that."""
    header, lines = without_header(lines)
    lines = [line.strip(" \t\r\n") for line in lines if not line.startswith("#")]
    words = [line.split("\t") for line in lines if _CONLLU_WORD.match(line)]
    if 2 * len(words) > len(list(filter(None, lines))) and len(words[0]) >= COLUMNS and words[0][0] == "1":
        return "propositions" if any(len(word) > COLUMNS for word in words) else "conllu"
    return "conll" if _CONLL_NAME.search(place.lower()) or _are_columns(lines, header) else None


def _are_columns(lines: list[str], header: Header | None) -> bool:
    """A table to classify has no blank lines or sentences' ids round runs of one-word texts, and no B-PER beside O."""
    rows = [line.split("\t") if "\t" in line else line.split() for line in lines if line]
    if not rows:
        return False
    ((width, count),) = Counter(map(len, rows)).most_common(1)
    if width < 2 or count < _MOST * len(rows) or (header and len(header.names) != width):
        return False
    columns = list(zip(*(row for row in rows if len(row) == width), strict=True))
    if sum(" " not in word.strip() for word in columns[header.token_place if header else 0]) < _MOST * count:
        return False
    if header and any(mostly_repeats([columns[place]]) for place in header.sentence_places):
        return True
    if are_tags_of_tokens(Counter(columns[header.tag_place if header else -1])):
        return True
    sentences = sum(is_filled for is_filled, _ in groupby(map(bool, lines)))
    return sentences >= _LEAST_SENTENCES and len(rows) >= _LEAST_WORDS * sentences


def are_tags_of_tokens(labels: Counter[str]) -> bool:
    """Say whether some labels are such as B-PER beside O, which no task of whole texts has."""
    return OUTSIDE in labels and are_marked(labels) and any(label[1:] and place_and_label(label) for label in labels)


def holds_spans(lines: Iterable[str], text_key: str | None, label_key: str | None) -> bool:
    """Say whether some of a JSON file's first records have spans by character, or all have a tag for each token.

    Records that also have a `label` of their own are a table, unless `label_key` names something else.
    """
    records: list[Record] = []
    with suppress(InputError):
        records.extend(record for _, record in islice(json_records(lines, ""), SAMPLED_LINES))
    if not label_key and any(isinstance(record.get("label"), str | int) for record in records):
        return False
    if any(is_span(span) for record in records for span in given_spans(record, label_key)):
        return True
    pairs = [(given_tokens(record, text_key), given_tags(record, label_key)) for record in records]
    fitting = [len(tokens) == len(tags or ()) for tokens, tags in pairs if tokens]
    return bool(fitting) and sum(fitting) >= _MOST * len(fitting)
