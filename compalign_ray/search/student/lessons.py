"""Make the lessons of one teacher: its answers for the training texts, for unlabelled ones and for altered copies."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from compalign_ray.cores import usable_cores
from compalign_ray.corpora.copies import skeleton
from compalign_ray.corpora.corpus import BLOCK, INNER_FOLD, Corpus
from compalign_ray.corpora.features.columns import feature_columns
from compalign_ray.corpora.rows import text_columns
from compalign_ray.corpora.tokens.encoding import split_texts
from compalign_ray.corpora.tokens.pipelines import content_key
from compalign_ray.encoders.files import EncoderFiles
from compalign_ray.errors import StoreError
from compalign_ray.identity import digest, seed_for
from compalign_ray.models.finding import find_model
from compalign_ray.preparation.prepare import Prepared
from compalign_ray.progress import Reporter
from compalign_ray.search.clock import OutOfTime
from compalign_ray.search.failures import explain
from compalign_ray.search.in_process import as_a_worker
from compalign_ray.search.student.altering import altered_copies
from compalign_ray.search.student.effort import in_parallel
from compalign_ray.search.student.stored import lesson_name, lesson_sizes, read_lesson, write_lesson
from compalign_ray.search.student.teacher import Teacher, TeacherFailed
from compalign_ray.search.student.timing import StudentTime
from compalign_ray.search.student.vocabulary import vocabulary_for
from compalign_ray.space.schema import Space
from compalign_ray.store.records import STUDENT
from compalign_ray.tasks.examples import RawTexts
from compalign_ray.training.cards import CPU, local_device
from compalign_ray.training.distiller import Distiller
from compalign_ray.training.lesson import NO_SOURCE, Lesson

REVISION = 1
"""Raise it when the same teacher would give another lesson."""
MOST_UNLABELLED = 100_000
LOADING_SECONDS = 3.0
"""What loading a teacher's encoder and preparing its texts cost, on an idle machine."""
CARD_GAIN = 10
"""A teacher's time is a CPU's. A card is taken to be at least this many times as fast."""


class Lessons:
    """They differ in their size, which is the number of further texts. Each is made once, and kept in the study."""

    def __init__(
        self, teacher: Teacher, space: Space, prepared: Prepared, copies: int, time: StudentTime, reporter: Reporter
    ) -> None:
        self.teacher = teacher
        self.space = space
        self.corpus = prepared.corpus
        self.time = time
        self.reporter = reporter
        self.train = self.corpus.splits["train"]
        self.encoder = _first_encoder(prepared)
        self.device = local_device() if space.resources.gpu else CPU
        self.unlabelled = usable_unlabelled(self.corpus, space.seed) if teacher.reads_new_texts else []
        self.most = len(self.unlabelled) + copies * teacher.reads_new_texts
        """The size of the largest lesson."""
        code = [REVISION, find_model(STUDENT).revision, Distiller.revision]
        texts = [content_key(split_texts(self.corpus.splits[split])) for split in ("train", "dev")]
        content = [teacher.identity, self.encoder and self.encoder.identity, texts, self.unlabelled]
        self.key = digest(code, space.seed, content)[:12]
        """Hashes all that the students of this teacher depend on, but for their parameters."""
        self.at_hand: dict[int, Lesson] = {}

    def size_within(self, seconds: float, cores: int) -> int | None:
        """Return the largest size that is stored or can be made in time, or None if there is no such."""
        gain = 1 if self.device is CPU else CARD_GAIN
        seconds_a_ms = self.time.clock.slowness() * in_parallel(1 / 1000 / cores, cores, cores) / gain
        seconds -= self.time.clock.slowness() * LOADING_SECONDS * bool(self.encoder)
        seconds -= seconds_a_ms * self.teacher.training_text_ms * len(self.train)
        sizes = lesson_sizes(self.teacher.study, self.key)
        if seconds >= 0:
            lengths = _lengths(self._further[0]) / _lengths(self.train).mean()
            sizes.append(int(np.searchsorted(np.cumsum(lengths) * self.teacher.new_text_ms * seconds_a_ms, seconds)))
        return max(sizes, default=None)

    def get(self, size: int) -> Lesson:
        """Raises OutOfTime or TeacherFailed."""
        if size not in self.at_hand:
            name = lesson_name(self.key, size)
            lesson = read_lesson(self.teacher.study, name)
            if lesson is None:
                with self.reporter.stage("Asking the student's teacher"), as_a_worker(usable_cores()):
                    lesson = self._make(size)
                write_lesson(self.teacher.study, name, lesson)
            self.at_hand[size] = lesson
        return self.at_hand[size]

    def _make(self, size: int) -> Lesson:
        rows, sources = self._further[0].slice(0, size), self._further[1][:size]
        try:
            answers, vectors = self.teacher.answer(self.space, self.corpus, rows, self.device, self.time.until_stop)
        except (OutOfTime, StoreError):
            raise
        except Exception as error:  # a model of the user's need not take every text, and memory can run out
            raise TeacherFailed(explain(error).partition("\n")[0]) from error
        texts = [*split_texts(self.train).to_pylist(), *split_texts(rows).to_pylist()]
        known = texts[: len(texts) - (sources != NO_SOURCE).sum() * len(text_columns(rows))]
        vocabulary = vocabulary_for(known, self.encoder)
        sources = np.append(np.arange(len(self.train)), sources)
        return Lesson(len(self.train), RawTexts.of(texts), sources, answers.astype(np.float32), vectors, *vocabulary)

    @cached_property
    def _further(self) -> tuple[pa.Table, np.ndarray]:
        """The rows of the largest lesson's further texts, and their sources. Real text comes first."""
        rng = np.random.default_rng(seed_for(self.space.seed, "copies"))
        epochs = -(-(self.most - len(self.unlabelled)) // len(self.train))
        copied = np.concatenate([np.zeros(0, np.int64), *(rng.permutation(len(self.train)) for _ in range(epochs))])
        copied = copied[: self.most - len(self.unlabelled)]
        sources = np.append(np.full(len(self.unlabelled), NO_SOURCE), copied)
        rows = self.train.drop_columns([name for name in (BLOCK, INNER_FOLD) if name in self.train.column_names])
        rows = rows.take(sources.clip(min=0))
        for name in text_columns(rows):
            seed = seed_for(self.space.seed, "copies", name)
            parts = len(self.space.task.text_parts) if name == "text" else 1
            texts = [*self.unlabelled, *altered_copies(self.train[name].to_pylist(), copied.tolist(), seed, parts)]
            rows = rows.set_column(rows.column_names.index(name), name, pa.array(texts, self.train[name].type))
        return rows, sources


def usable_unlabelled(corpus: Corpus, seed: int) -> list[str]:
    """Return the unlabelled texts that stand in no split, shuffled. Pairs and rows with features get none.

    A student that had read its teacher's answer for a text of dev or test would only have to remember it.
    """
    train = corpus.splits["train"]
    if corpus.unlabelled is None or len(text_columns(train)) > 1 or feature_columns(train):
        return []
    labelled = {skeleton(text) for rows in corpus.splits.values() for text in rows["text"].to_pylist()}
    texts = [text for text in dict.fromkeys(corpus.unlabelled.to_pylist()) if skeleton(text) not in labelled]
    order = np.random.default_rng(seed_for(seed, "unlabelled")).permutation(len(texts))
    return [texts[number] for number in order[:MOST_UNLABELLED]]


def _first_encoder(prepared: Prepared) -> EncoderFiles | None:
    views = (view for v in prepared.variants.values() for view in (v.encoder_views | v.tuned_views).values())
    return next((view.files for view in views), None)


def _lengths(rows: pa.Table) -> np.ndarray:
    return np.sum([pc.binary_length(rows[name]).to_numpy() + 1 for name in text_columns(rows)], axis=0)
