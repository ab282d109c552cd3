"""The official corpora and the thesis's vector files, fetched once into the cache."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pooch
import requests

from compalign_ray.errors import InputError
from compalign_ray.inputs.copies import cached_copy
from compalign_ray.progress import Reporter


@dataclass(frozen=True)
class Download:
    """A file's address, with its checksum where one is known."""

    url: str
    sha256: str | None = None

    @property
    def file_name(self) -> str:
        return self.url.rpartition("/")[2]


CORPORA = {
    "imdb": Download(
        "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz",
        "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe",
    ),
    "snli": Download(
        "https://nlp.stanford.edu/projects/snli/snli_1.0.zip",
        "afb3d70a5af5d8de0d9d81e2637e0fb8c22d1235c2749d83125ca43dab0dbd3e",
    ),
    "sst": Download("https://nlp.stanford.edu/sentiment/trainDevTestTrees_PTB.zip"),
}
_EWT = "https://raw.githubusercontent.com/UniversalDependencies/UD_English-EWT/r2.10/en_ewt-ud-{}.conllu"
TREEBANK = [
    Download(_EWT.format("train"), "e6a3784727e7726d4f1c2e10ff22dcd0ddeb8869ad6f85b73bb1ff5ef798e944"),
    Download(_EWT.format("dev"), "ef962ac05d844eaff46eeded125937129bfc0876d43963d66810cb73ffa8f5df"),
    Download(_EWT.format("test"), "465100c5b6fb606725068dc70680d65cc047fbb4ae25195375618bc6353a4e58"),
]
VECTORS = {
    "fasttext-wiki-news-subword": Download(
        "https://dl.fbaipublicfiles.com/fasttext/vectors-english/wiki-news-300d-1M-subword.vec.zip"
    ),
    "glove-840b": Download(
        "https://huggingface.co/stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.840B.300d.zip",
        "f47355dd5b267bd10f08671e513790690233c76a9ffd73aa915d78f894a8912e",
    ),
    "word2vec-wiki-2017": Download("http://vectors.nlpl.eu/repository/20/6.zip"),
}


def download(name: str, source: Download, reporter: Reporter) -> Path:
    """Return the path of a checked copy of the file."""
    return cached_copy(f"downloads/{name}/{source.file_name}", partial(_retrieve, name, source, reporter), reporter)


def download_folder(name: str, sources: Sequence[Download], reporter: Reporter) -> Path:
    """Return a folder that holds a checked copy of each of the files."""

    def make(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for source in sources:
            _retrieve(name, source, reporter, folder / source.file_name)

    return cached_copy(f"downloads/{name}", make, reporter)


def _retrieve(name: str, source: Download, reporter: Reporter, target: Path) -> None:
    """Download the file unless `target` has it already. Only a whole, checked file ever gets that name."""

    def transfer(url: str, draft: str, _: Any) -> None:
        with requests.get(url, stream=True, timeout=30) as response, open(draft, "wb") as file:
            response.raise_for_status()
            size = int(response.headers.get("Content-Length", 0)) or None
            with reporter.stage(f"Downloading {name}", size) as done:
                for block in response.iter_content(2**20):
                    file.write(block)
                    done(file.tell())

    pooch.get_logger().setLevel(logging.ERROR)
    checksum = source.sha256 and f"sha256:{source.sha256}"
    try:
        pooch.retrieve(source.url, checksum, target.name, target.parent, downloader=transfer)
    except (requests.RequestException, ValueError) as error:
        raise InputError(
            f"Cannot download {name} from {source.url}: {_cause(error)}. "
            "Try again, or fetch the file yourself and give its path in the space."
        ) from None


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"the server answered {error.response.status_code}"
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the transfer was cut short"
    if isinstance(error, requests.RequestException):
        return "the server cannot be reached, so this machine may be offline"
    return "the file's checksum is wrong" if "hash" in str(error) else str(error)
