"""The formats of tagged corpora. Each reads one file, and their base class does the rest."""

import importlib.metadata
import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, cast

import pyarrow as pa

from compalign_ray.corpora.languages import tokeniser_of
from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.split_files import Place, candidates, places_of, read_splits
from compalign_ray.corpora.readers.tagging import schemes
from compalign_ray.corpora.readers.tagging.character_spans import read_records
from compalign_ray.corpora.readers.tagging.columns import read_columns
from compalign_ray.corpora.readers.tagging.records import PARQUET_SUFFIXES, file_lines
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence
from compalign_ray.corpora.readers.tagging.universal import PARTS_OF_SPEECH, read_parts_of_speech, read_propositions
from compalign_ray.corpora.readers.treebanks import CONLLU_SUFFIXES, english_treebank, withheld_notes
from compalign_ray.corpora.task_keys import TaskKeys
from compalign_ray.corpora.tracing import FILE, LINE, file_names
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import Member, explained, is_about_data, is_collection, members
from compalign_ray.inputs.cache import cached, fingerprint
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.taggers.tagging import Tagging
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.section import SpaceFault
from compalign_ray.tasks.kind import TaskKind
from compalign_ray.tasks.tagging import ROLES, SPANS, TAGS

CONLL_SUFFIXES = (".conll", ".bio", ".iob", ".iob2", ".bioes", ".bmes", ".testa", ".testb")
_REVISION = 2
"""Raise it when a reader would give other rows for the same files, which the cache holds."""
_LONE_SENTENCE = 200
"""The most tokens in a labelled file's only sentence."""
_NOTES = b"notes"
_FILE_KEYS = ("path", "train", "dev", "test", "encoding")


class TaggedFormat(Format):
    """Its rows are sentences, with the columns `words` and `label`, and with the words joined as their `text`."""

    keys: ClassVar[tuple[str, ...]] = _FILE_KEYS
    own_tokens = True
    usually_lacks = ("dev", "test")
    defaults: ClassVar[Mapping[str, Any]] = {"preprocess": "given"}
    suffixes: ClassVar[tuple[str, ...]]
    """The suffixes of its files in a folder."""
    expected: ClassVar[str]
    """What a file has to hold, for a message about one that does not."""

    @abstractmethod
    def read_file(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        """Return a file's sentences, with their tags as it writes them."""

    def labelled(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        """Return a file's sentences as a study reads them, with spans in BIO."""
        file = self._renamed(lines, place, task)
        if self.kinds[task.target] is SPANS:
            schemes.convert_to_bio(file)
        return file

    def _renamed(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        """Read a file, refuse it if it has no tags, and give them the names that `task.labels` has for them."""
        file = self.read_file(lines, place, task)
        if all(tag == "_" for sentence in file.sentences for tag in sentence.label):
            raise InputError(f"{place} holds no tagged sentence. {self.expected}")
        for sentence in file.sentences if task.labels else ():
            sentence.label = [schemes.renamed(tag, task.labels) for tag in sentence.label]
        return file

    def check(self, task: TaskKeys) -> None:
        if bool(task.path) == bool(task.train) or (task.path and (task.dev or task.test)):
            raise ValueError(
                "Name the files with `train: FILE`, and `dev` and `test` if you have them; or else their folder "
                "with `path`."
            )

    def read(self, task: TaskKeys, seed: int, reporter: Reporter) -> tuple[pa.Table, list[str]]:
        reading = task.model_dump_json(include={"format", "target", "text", "label", "labels", "encoding"})
        versions = [_REVISION, importlib.metadata.version("spacy"), tokeniser_of(task.language)]
        tables = []
        for split, path in self._sources(task, reporter):
            with explained(path), reporter.stage(f"Reading {path.name}"):
                key = (reading, [split], versions, fingerprint(path))
                tables.append(cached("corpora", key, partial(self._rows, split, path, task)))
        notes = [note for table in tables for note in json.loads(table.schema.metadata[_NOTES])]
        rows = pa.concat_tables(table.replace_schema_metadata() for table in tables)
        places = rows[FILE].combine_chunks().dictionary_encode()
        names = pa.array(file_names(places.dictionary.to_pylist())).take(places.indices)
        rows = rows.set_column(rows.column_names.index(FILE), FILE, names)
        return rows, notes + withheld_notes(rows, task.source)

    def classes(self, task: TaskKeys, train: pa.Table) -> list[str]:
        classes = cast(Tagging, self.kinds[task.target].tagging).classes(train["label"].to_pylist())
        if len(classes) < 2:
            raise InputError(f"{task.source}: every training token has the tag {classes[0]!r}. {self.expected}")
        return classes

    def files_in(self, path: Path) -> dict[str, Place]:
        """Place the files of a folder or an archive in splits. CoNLL's testa is dev, and its testb is test."""
        names = candidates(path, self.suffixes) if is_collection(path) else [it.name for it in members(path)]
        usual = {name.replace(".testa", ".dev").replace(".testb", ".test"): name for name in names}
        return {usual[name]: place for name, place in places_of(list(usual)).items()}

    def _sources(self, task: TaskKeys, reporter: Reporter) -> list[tuple[str | None, Path]]:
        """Return each of the task's files with its split, those of train first; or its folder, with None."""
        named = [*(("train", file) for file in task.train_files), ("dev", task.dev), ("test", task.test)]
        return [(split, fetch(location, reporter)) for split, location in [*named, (None, task.path)] if location]

    def _rows(self, split: str | None, path: Path, task: TaskKeys) -> pa.Table:
        notes = []

        def read(split: str, member: Member) -> list[dict[str, Any]]:
            file = self.labelled(file_lines(member.stream, member.place, task.encoding), member.place, task)
            notes.extend(file.notes)
            return [_row(split, sentence, member.place) for sentence in file.sentences]

        if split:
            data = (member for member in members(path) if not (is_collection(path) and is_about_data(member.name)))
            rows = [row for member in data for row in read(split, member)]
        else:
            places = self.files_in(path)
            rows = read_splits(path, places, read)
            lacking = sorted({"dev", "test"} - {split for split, _ in places.values()}) if is_collection(path) else []
            notes += [f"{path.name} has no {name} file, so a part of the rest stands in." for name in lacking]
        if not rows:
            raise InputError(f"{path} holds no {split or 'training'} file. Give one such as train{self.suffixes[0]}.")
        return pa.Table.from_pylist(rows).replace_schema_metadata({_NOTES: json.dumps(notes)})


class _SpansOrTags(TaggedFormat):
    """A format in which only the tags themselves show whether they mark spans."""

    kinds: ClassVar[Mapping[str | None, TaskKind]] = {"spans": SPANS, "tags": TAGS}
    keys = (*_FILE_KEYS, "text", "label", "labels")

    def usual_target(self, keys: Mapping[str, Any]) -> str | None:
        """Look at the first training file. If the keys are faulty, their own check says so."""
        try:
            task = TaskKeys.model_validate(keys)
            self.check(task)
        except ValueError:
            return super().usual_target(keys)
        split, path = self._sources(task, SILENT)[0]
        with explained(path):
            places = {} if split else self.files_in(path)
            for member in members(path):
                if split or places.get(member.name, ("",))[0] == "train":
                    file = self._renamed(file_lines(member.stream, member.place, task.encoding), member.place, task)
                    return "spans" if schemes.are_spans(schemes.count_tags(file)) else "tags"
        return super().usual_target(keys)


class Conll(_SpansOrTags):
    name = "conll"
    suffixes = (*CONLL_SUFFIXES, ".txt", ".tsv", ".csv", ".annotated", ".train", ".dev", ".test", "")
    expected = (
        "Give a token, a tab and its tag on each line, and a blank line after each sentence. If the tag is not the "
        "last column, give its number as `label` (or --label)."
    )

    def check(self, task: TaskKeys) -> None:
        super().check(task)
        for key, column in zip(("text", "label"), _named(task), strict=True):
            if column is not None and not (column.isdecimal() and int(column)):
                raise ValueError(SpaceFault((key,), "CoNLL's columns have no names. Give one number, from 1."))

    def read_file(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        file = read_columns(lines, place, *(int(column) if column else None for column in _named(task)))
        if len(file.sentences) == 1 and len(file.sentences[0].words) > _LONE_SENTENCE:
            raise file.fault(
                file.sentences[0].line,
                "the whole file is one sentence. Put a blank line after each sentence, or its id in a first column.",
            )
        return file


class CharacterSpans(_SpansOrTags):
    name = "spans"
    suffixes = (".jsonl", ".ndjson", ".json", *PARQUET_SUFFIXES)
    expected = (
        'Give an object on each line, such as {"text": "To Oslo", "spans": [{"start": 3, "end": 7, "label": "CITY"}]}. '
        "If the spans have another key, name it with `label` (or --label)."
    )

    def read_file(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        return read_records(lines, place, tokeniser_of(task.language), *_named(task))


class PartsOfSpeech(TaggedFormat):
    """`conllu` with a target. Without one, that format is the parser's."""

    name = "conllu"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = dict.fromkeys(PARTS_OF_SPEECH, TAGS)
    suffixes = CONLLU_SUFFIXES
    expected = "Give CoNLL-U in which the target's column is not _ throughout, or choose the other of upos and xpos."

    def check(self, task: TaskKeys) -> None:
        if task.path or task.train or task.dev or task.test:  # or else UD English EWT is downloaded
            super().check(task)

    def read_file(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        return read_parts_of_speech(lines, place, str(task.target))

    def _sources(self, task: TaskKeys, reporter: Reporter) -> list[tuple[str | None, Path]]:
        return super()._sources(task, reporter) or [(None, english_treebank(reporter))]


class Propositions(TaggedFormat):
    name = "propositions"
    kinds: ClassVar[Mapping[str | None, TaskKind]] = {None: ROLES}
    suffixes = CONLLU_SUFFIXES
    expected = "Give CoNLL-U with each predicate's sense in column 11, and then a column of roles for each predicate."

    def read_file(self, lines: Iterable[str], place: str, task: TaskKeys) -> TaggedFile:
        return read_propositions(lines, place)


def _named(task: TaskKeys) -> list[str | None]:
    """Return the task's `text` and `label`, with None for one that is left at a table's default."""
    given = {key: getattr(task, key) for key in ("text", "label")}
    return [None if value == TaskKeys.model_fields[key].default else str(value) for key, value in given.items()]


def _row(split: str, sentence: TaggedSentence, place: str) -> dict[str, Any]:
    columns = {"text": " ".join(sentence.words), "label": sentence.label, "words": sentence.words}
    return {"split": split, **columns, FILE: place.encode(errors="replace").decode(), LINE: sentence.line}
