"""Score exported taggers on a file of tagged tokens, and compare each with the first."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, cast

import numpy as np

from compalign_ray import bio
from compalign_ray.corpora.readers.formats import readers_of
from compalign_ray.corpora.readers.tagging.formats import TaggedFormat
from compalign_ray.corpora.readers.tagging.recognising import column_format, is_json
from compalign_ray.corpora.readers.tagging.records import PARQUET_SUFFIXES, file_lines
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence
from compalign_ray.corpora.tables.options import TableOptions
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.errors import InputError, first_few
from compalign_ray.evaluation.evaluating import checked_metric, scored_rows
from compalign_ray.evaluation.labelled import LabelledRows
from compalign_ray.evaluation.results import ALL_LABELS, ModelScores
from compalign_ray.evaluation.scoring import Sheet
from compalign_ray.inference.manifest import READING_KEYS
from compalign_ray.inference.passages import Passage
from compalign_ray.inference.seen_rows import seen_rows
from compalign_ray.inference.streaming import open_stream
from compalign_ray.inference.tagger import Tagger
from compalign_ray.inference.tagger_files import first_lines
from compalign_ray.progress import Reporter

_CHUNK = 1024
_NAMED_LABELS = 5


@dataclass(frozen=True)
class _SpanSheet(Sheet):
    """Its rows are tokens in BIO, and what it counts for each class are whole spans."""

    def class_counts(self, name: str) -> dict[str, tuple[int, int, int]]:
        answers = self.answers[name]
        right = self.truth[bio.right_spans(self.truth, answers)]
        begins = (
            np.bincount(tags, minlength=len(self.classes))[1::2].tolist() for tags in (right, self.truth, answers)
        )
        return dict(zip(bio.type_names(self.classes)[1:], zip(*begins, strict=True), strict=True))


def evaluate_taggers(
    first: Tagger,
    models: Mapping[str, Tagger],
    path: Path | None,
    options: TableOptions,
    reporter: Reporter,
    *,
    label_columns: Sequence[str],
    metric: str | None,
    all_rows: bool,
) -> ModelScores:
    """Score the tags of the file's own tokens, as a study does. A row is a sentence, with all its predicates."""
    metric = checked_metric(first, metric)
    file = _read(first, path, options, label_columns)
    notes = list(file.notes)
    texts = [" ".join(sentence.words) for sentence in file.sentences]
    seen = {name: seen_rows(model, [texts]) for name, model in models.items()}
    kept = scored_rows(LabelledRows(file.place, file.sentences, {}, None, []), seen, notes, all_rows=all_rows)
    sentences = list(compress(file.sentences, kept))
    sheet = _sheet(first, models, sentences, reporter)
    scores = []
    for name, model in models.items():
        known = set(bio.type_names(model.labels) if model.tagging.spans else model.labels)
        support = Counter({label: counts[1] for label, counts in sheet.class_counts(name).items() if counts[1]})
        strangers = [label for label, _ in support.most_common() if label not in known]
        if strangers:
            listed = first_few([f"{label[:60]!r} ({support[label]:,} times)" for label in strangers], _NAMED_LABELS)
            notes.append(f"{name} does not know {len(strangers):,} of the file's labels, and so misses them: {listed}.")
        scores.append(
            {
                "model": name,
                metric: sheet.score(name, metric),
                **model.mixing.beside(sheet.truth, sheet.answers[name], metric),
                "unanswered": 0,
                "seen_rows": int(cast(np.ndarray, seen[name]).sum()),
                "unknown_labels": strangers,
            }
        )
    by_class = [row for name in models for row in sheet.by_class(name)]
    comparisons = [row | {"examples": len(sentences), "labels": ALL_LABELS} for row in sheet.comparisons(metric)]
    return ModelScores.of(metric, len(sentences), scores, by_class, comparisons, notes)


def _read(model: Tagger, path: Path | None, options: TableOptions, label_columns: Sequence[str]) -> TaggedFile:
    """Read the file as the model's study read its own, unless it clearly has another format."""
    with open_stream(path) as (stream, place):
        start = first_lines(stream, options)
        name = model.format.name
        is_records = is_json(start) or place.lower().endswith(PARQUET_SUFFIXES)
        is_columns = name == "spans" or label_columns or column_format(place, start) == "conll"
        if not model.tagging.predicates and (is_records or is_columns):
            name = "spans" if is_records else "conll"
        keys = model.description[READING_KEYS] if name == model.format.name else {"target": model.kind.name}
        task = TaskKeys(format=name, language=model.description["language"], **keys)
        reader = cast(TaggedFormat, readers_of(name)[task.target])
        if label_columns:
            task = task.model_copy(update={"label": label_columns[-1]})
            if len(label_columns) > 1 or not (name == "spans" or (name == "conll" and label_columns[0].isdecimal())):
                raise InputError("--label: give the number of one column of CoNLL, or one key of JSON records.")
        return reader.labelled(file_lines(stream, place, options.encoding), place, task)


def _sheet(first: Tagger, models: Mapping[str, Tagger], sentences: list[TaggedSentence], reporter: Reporter) -> Sheet:
    tagging = first.tagging
    labels = [sentence.label for sentence in sentences]
    tags = {*tagging.tags_in(labels), *(tag for model in models.values() for tag in model.labels)}
    classes = bio.span_classes(tags) if tagging.spans else sorted(tags)
    frames = tagging.frames(labels, [sentence.words for sentence in sentences], classes)
    words = (sentence.words for sentence, count in zip(sentences, frames.counts, strict=True) for _ in range(count))
    predicates = frames.predicates.tolist() if tagging.predicates else [None] * len(sentences)
    passages = list(map(Passage.of_tokens, words, predicates))
    numbers = {name: number for number, name in enumerate(classes)}
    answers = {}
    for name, model in models.items():
        found: list[Any] = []
        with reporter.stage(f"Predicting with {name}", len(passages)) as done:
            for start in range(0, len(passages), _CHUNK):
                found += model.tag(passages[start : start + _CHUNK]).tags
                done(len(found))
        answers[name] = np.array([numbers[tag] for row in found for tag in row])
    return (_SpanSheet if tagging.spans else Sheet)(classes, frames.tags, answers, frames.row_sentences)
