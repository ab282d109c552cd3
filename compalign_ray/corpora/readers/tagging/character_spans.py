"""JSON records of a text and its spans by character, or of tokens and their tags."""

import json
from bisect import bisect_left
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from compalign_ray.corpora.readers.tagging.records import (
    SPAN_KEYS,
    TOKEN_KEYS,
    Record,
    given_spans,
    given_tags,
    given_text,
    given_tokens,
    is_span,
    json_records,
)
from compalign_ray.corpora.readers.tagging.schemes import OUTSIDE
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence
from compalign_ray.corpora.tables.annotations import VERDICT_COLUMN, VERDICTS
from compalign_ray.corpora.tables.cells import as_cells
from compalign_ray.corpora.tokens.cutting import Cutter

_SPAN_FORM = 'Write a span as {"start": 0, "end": 5, "label": "CITY"} or as [0, 5, "CITY"].'
_SPAN_KEY = "Put them under `spans` in every record, or name their key with `label` (or --label)."


class _Span(NamedTuple):
    start: int
    end: int
    label: str


class _Fault(Exception):
    """What is wrong with one record. The reader adds the file and the line."""


def read_records(
    lines: Iterable[str], place: str, tokeniser: str, text_key: str | None = None, label_key: str | None = None
) -> TaggedFile:
    """Read each record as one sentence. The keys default to those of Prodigy, doccano, spaCy and Hugging Face."""
    reader = _RecordReader(Cutter(tokeniser), text_key, label_key)
    file = TaggedFile(place)
    unaccepted = []
    empty = []
    for number, record in json_records(lines, place):
        if str(record.get(VERDICT_COLUMN)) in VERDICTS - {"accept"}:
            unaccepted.append(number)
            continue
        try:
            sentence = reader.sentence(number, record)
        except _Fault as fault:
            raise file.fault(number, str(fault)) from None
        if sentence.words:
            file.sentences.append(sentence)
        else:
            empty.append(number)
    file.note(unaccepted, "Records that were rejected, ignored or never annotated are left out ({}).")
    file.note(empty, "Records with an empty text are left out ({}).")
    if reader.keyless and len(reader.keyless) == len(file.sentences):
        raise file.fault(reader.keyless[0], f"no record has spans or tags. {_SPAN_KEY}")
    file.note(reader.keyless, "Records with no key for spans count as texts that have none ({}).")
    file.note(reader.trimmed, "Spans that start or end with a space are read without it ({}).")
    file.note(
        reader.inside_tokens,
        "Where a span starts or ends inside a token, that is cut there to keep it ({}). A new text has no such help, "
        "so such spans flatter the scores. Check their offsets: `end` is the first character after a span.",
    )
    return file


class _RecordReader:
    """Makes a sentence of each record, and keeps the line of each span that the user should hear of."""

    def __init__(self, cutter: Cutter, text_key: str | None, label_key: str | None) -> None:
        self.cutter = cutter
        self.text_key = text_key
        self.label_key = label_key
        self.trimmed: list[int] = []
        self.inside_tokens: list[int] = []
        self.keyless: list[int] = []

    def sentence(self, line: int, record: Record) -> TaggedSentence:
        tokens, tags = given_tokens(record, self.text_key), given_tags(record, self.label_key)
        if tokens and tags:
            if len(tokens) != len(tags):
                raise _Fault(f"there are {len(tokens):,} tokens and {len(tags):,} tags. Give each token one tag.")
            kept = [number for number, token in enumerate(tokens) if token.strip()]
            return TaggedSentence(line, [tokens[number] for number in kept], [tags[number] for number in kept])
        text = given_text(record, self.text_key)
        if text is not None:
            if text.strip():
                self._check_key(line, record)
            return self._cut(line, text, [_checked(span, text) for span in given_spans(record, self.label_key)])
        if [] in map(record.get, [self.text_key] if self.text_key else TOKEN_KEYS):
            return TaggedSentence(line, [], [])
        raise _Fault(
            f"the record has neither a text nor tokens with their tags. Its keys are {', '.join(record)[:200]}. "
            "Name the key of the text or the tokens with `text` (or --text), and that of the spans or the tags with "
            "`label` (or --label)."
        )

    def _check_key(self, line: int, record: Record) -> None:
        """Prodigy leaves the key out where a text has no spans. But they may also be under a key that is not read."""
        if any(record.get(key) is not None for key in ([self.label_key] if self.label_key else SPAN_KEYS)):
            return
        if not self.label_key and (keys := [key for key in record if any(map(is_span, given_spans(record, key)))]):
            raise _Fault(f"its spans are under the key {keys[0][:40]!r}. {_SPAN_KEY}")
        self.keyless.append(line)

    def _cut(self, line: int, text: str, given: list[_Span]) -> TaggedSentence:
        spans = sorted({_trimmed(span, text) for span in given})
        self.trimmed += [line for span in given if span not in spans]
        for first, second in pairwise(spans):
            if second.start < first.end:
                raise _Fault(
                    f"the spans {_named(first, text)} and {_named(second, text)} overlap, and a token can have only "
                    "one tag. Keep one of them, or put each layer of labels in a file of its own."
                )
        bounds = self.cutter.bounds(text)
        edges = {edge for token in bounds for edge in token}
        self.inside_tokens += [line for span in spans if not {span.start, span.end} <= edges]
        edges |= {edge for span in spans for edge in span[:2]}
        bounds = [(start, end) for start, end in pairwise(sorted(edges)) if text[start:end].strip()]
        starts = [start for start, _ in bounds]
        tags = [OUTSIDE] * len(bounds)
        for span in spans:
            first_word, stop = bisect_left(starts, span.start), bisect_left(starts, span.end)
            tags[first_word:stop] = [f"B-{span.label}", *[f"I-{span.label}"] * (stop - first_word - 1)]
        return TaggedSentence(line, [text[start:end] for start, end in bounds], tags)


def _checked(given: Any, text: str) -> _Span:
    quoted = None
    start: Any
    end: Any
    match given:
        case [start, end, label]:
            pass
        case {"start": start, "end": end} | {"start_offset": start, "end_offset": end}:
            label, quoted = given.get("label", given.get("labels")), given.get("text")
            label = label[0] if isinstance(label, list) and len(label) == 1 else label
        case _:
            start = end = label = None
    if not (_is_whole(start) and _is_whole(end) and isinstance(label, str | int) and str(label).strip()):
        raise _Fault(f"{json.dumps(given, ensure_ascii=False)[:80]} is no span. {_SPAN_FORM}")
    span = _Span(int(start), int(end), as_cells([label])[0].strip())
    counting = "Count characters from 0, an emoji as Python does, and end a span at the first character after it."
    if not 0 <= span.start < span.end <= len(text):
        raise _Fault(
            f"the span {span.label[:40]} from {span.start} to {span.end} is no part of the text, which has "
            f"{len(text):,} characters. {counting}"
        )
    if isinstance(quoted, str) and as_cells([quoted])[0].strip() != text[span.start : span.end].strip():
        raise _Fault(f"the span {_named(span, text)} says that its text is {quoted[:40]!r}. {counting}")
    if not text[span.start : span.end].strip():
        raise _Fault(f"the span {_named(span, text)} holds only spaces. Mend its offsets, or remove it.")
    return span


def _is_whole(value: Any) -> bool:
    return type(value) is int or (type(value) is float and value.is_integer())


def _trimmed(span: _Span, text: str) -> _Span:
    covered = text[span.start : span.end]
    return _Span(span.end - len(covered.lstrip()), span.start + len(covered.rstrip()), span.label)


def _named(span: _Span, text: str) -> str:
    return f"{text[span.start : span.end][:40]!r} ({span.label[:40]}, {span.start} to {span.end})"
