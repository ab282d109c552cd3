"""The features of `feature-crf`. A template names some terms, and its feature is their values together.

A term is a trait of the row's word, as in `suffix3`; of a neighbour, as in `lower-1`; or of the predicate or its
neighbour, as in `p.lower+1`. `side` and `distance` say where the row stands from the predicate.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from compalign_ray.models.taggers.frames import Frames
from compalign_ray.models.taggers.spelling import TRAITS

WORD_TEMPLATES = (
    "",
    *TRAITS,
    *("lower-2", "lower-1", "lower+1", "lower+2"),
    *("shape-2", "shape-1", "shape+1", "shape+2"),
    *("suffix2-1", "suffix2+1", "suffix3-1", "suffix3+1"),
    *("lower-1 lower", "lower lower+1", "lower-1 lower+1", "lower-2 lower-1", "lower+1 lower+2"),
    *("shape-1 shape", "shape shape+1", "shape-1 shape shape+1"),
    *("lower-1 suffix2", "suffix2 lower+1", "lower suffix2+1", "lower shape+1"),
)
ROLE_TEMPLATES = (
    *("lower", "distance", "distance lower", "distance shape", "distance suffix2"),
    *("side lower", "side suffix3", "side shape shape+1", "side lower-1 lower", "side lower lower+1"),
    *("distance lower-1", "distance lower+1", "distance lower-2", "distance lower+2", "distance suffix2+1"),
    *("side lower-1", "side lower+1", "side lower-2", "side lower-3"),
    *("side p.prefix4", "distance p.lower", "distance p.suffix2", "distance p.lower-1", "distance p.lower+1"),
    *("distance p.lower-2", "distance p.lower+2", "distance p.suffix2 p.lower-1", "distance p.suffix2 lower"),
    *("side p.prefix4 lower", "side p.prefix4 lower-1", "side p.prefix4 lower-2", "side p.prefix4 p.lower+1"),
    "side p.lower-1 lower",
)
_TERM = re.compile(r"(p\.)?(\w+)([-+]\d)?")
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)
_VALUE_BITS = 56


def feature_keys(frames: Frames, templates: Sequence[str]) -> Iterator[np.ndarray]:
    """Yield each template's feature of every row, as a number. A later template's numbers are all higher."""

    @cache
    def values(term: str) -> np.ndarray:
        if term == "distance":
            return frames.distances.astype(np.uint32)
        if term == "side":
            return (np.sign(frames.offsets) + 1).astype(np.uint32)
        ((of_predicate, trait, step),) = _TERM.findall(term)
        positions = frames.row_positions + int(step or 0)
        inside = (positions >= 0) & (positions < frames.lengths[frames.row_sentences])
        tokens = frames.row_tokens + inside * int(step or 0)
        found = frames.spellings[frames.words[tokens], TRAITS.index(trait)] * inside
        return found[frames.predicate_rows] if of_predicate else found

    for number, template in enumerate(templates):
        keys = np.zeros(len(frames.tags), np.uint64)
        for term in template.split():
            keys = (keys + values(term)) * _SCRAMBLE
        yield (keys >> np.uint64(64 - _VALUE_BITS)).astype(np.int64) + (number << _VALUE_BITS)
