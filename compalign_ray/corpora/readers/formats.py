"""The formats that `task.format` can name."""

from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.imdb import Imdb
from compalign_ray.corpora.readers.natural_logic import NaturalLogic
from compalign_ray.corpora.readers.semeval import SemEval
from compalign_ray.corpora.readers.sick import Sick
from compalign_ray.corpora.readers.snli import Snli
from compalign_ray.corpora.readers.sst import Sst
from compalign_ray.corpora.readers.table import OwnTable
from compalign_ray.corpora.readers.tagging.formats import CharacterSpans, Conll, PartsOfSpeech, Propositions
from compalign_ray.corpora.readers.treebanks import Brackets, Conllu

_ALL = (
    *(Imdb(), Snli(), OwnTable(), Sst(), Sick(), SemEval(), Conllu(), Brackets(), NaturalLogic()),
    *(Conll(), CharacterSpans(), PartsOfSpeech(), Propositions()),
)
FORMATS: dict[str, Format] = {it.name: next(first for first in _ALL if first.name == it.name) for it in _ALL}
"""Where formats share a name, as CoNLL-U's trees and its parts of speech do, this has the default."""


def readers_of(name: str) -> dict[str | None, Format]:
    """Return the format that reads each `task.target` under a name."""
    return {target: it for it in _ALL if it.name == name for target in it.kinds}
