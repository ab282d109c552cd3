"""The Large Movie Review Dataset (Maas et al. 2011), in its official layout."""

import re
from pathlib import Path

import pyarrow as pa

from compalign_ray.corpora.readers.format import FolderFormat
from compalign_ray.corpora.readers.text import decode
from compalign_ray.errors import InputError
from compalign_ray.inputs.archives import members

_REVIEW = re.compile(r"(?:^|/)(train|test)/(neg|pos)/([^/]+)\.txt$")


def plain_review(text: str) -> str:
    return text.replace("<br />", "\n")


def read_imdb(path: Path) -> pa.Table:
    reviews = []
    for member in members(path):
        if match := _REVIEW.search(member.name):
            text = decode(member.stream.read(), member.place)
            reviews.append((*match.groups(), plain_review(text)))
    if not reviews:
        raise InputError(
            f"{path} holds no reviews as train/pos/*.txt and train/neg/*.txt. Give aclImdb_v1.tar.gz or its folder."
        )
    # An archive and its unpacked folder list their files in different orders.
    splits, labels, _, texts = zip(*sorted(reviews), strict=True)
    return pa.table({"split": splits, "text": texts, "label": labels})


class Imdb(FolderFormat):
    name = "imdb"
    usually_lacks = ("dev",)

    def read_folder(self, path: Path, target: str | None) -> pa.Table:
        return read_imdb(path)

    def clean(self, text: str) -> str:
        return plain_review(text)
