"""The formats that `task.format` can name."""

from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.imdb import Imdb
from compalign_ray.corpora.readers.natural_logic import NaturalLogic
from compalign_ray.corpora.readers.semeval import SemEval
from compalign_ray.corpora.readers.sick import Sick
from compalign_ray.corpora.readers.snli import Snli
from compalign_ray.corpora.readers.sst import Sst
from compalign_ray.corpora.readers.table import OwnTable
from compalign_ray.corpora.readers.treebanks import Brackets, Conllu

_ALL = (Imdb(), Snli(), OwnTable(), Sst(), Sick(), SemEval(), Conllu(), Brackets(), NaturalLogic())
FORMATS: dict[str, Format] = {corpus_format.name: corpus_format for corpus_format in _ALL}
