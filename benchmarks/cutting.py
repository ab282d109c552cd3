"""How near a tagger's cutting of raw text comes to its corpus's own tokens, beside spaCy's rules alone."""

from itertools import accumulate, pairwise
from pathlib import Path

from benchmarks.data import DATA
from benchmarks.measuring import show
from compalign_ray.corpora.readers import conllu
from compalign_ray.corpora.readers.tagging.columns import read_columns
from compalign_ray.corpora.readers.text import lines
from compalign_ray.corpora.tokens.cutting import Cutter
from compalign_ray.inputs.archives import members

Sample = list[tuple[str, list[str]]]
"""Each text with its true tokens."""


def treebank(path: Path) -> Sample:
    sentences = [sentence for member in members(path) for sentence in conllu.sentences(lines(member), member.place)]
    texts = (next(line[9:] for line in it.lines if line.startswith("# text = ")) for it in sentences)
    return [(text, sentence.words) for text, sentence in zip(texts, sentences, strict=True)]


def tweets(path: Path) -> Sample:
    """WNUT has no raw text. Its tokens with spaces between show only what is cut that should not be."""
    with path.open(encoding="utf-8") as file:
        return [(" ".join(sentence.words), sentence.words) for sentence in read_columns(file, path.name).sentences]


def places(tokens: list[str]) -> set[tuple[int, int]]:
    return set(pairwise(accumulate((len("".join(token.split())) for token in tokens), initial=0)))


def token_f1(cutter: Cutter, sample: Sample) -> float:
    pairs = [(places(words), places([text[a:b] for a, b in cutter.bounds(text)])) for text, words in sample]
    return 2 * sum(len(true & found) for true, found in pairs) / sum(len(true) + len(found) for true, found in pairs)


def main() -> None:
    wnut = tweets(DATA / "wnut17/wnut17train.conll")
    corpora = {
        "EWT dev": [treebank(DATA / f"ud-ewt/en_ewt-ud-{split}.conllu.gz") for split in ("train", "dev")],
        "The last 500 of WNUT's train": [wnut[:-500], wnut[-500:]],
    }
    rows = []
    for name, (train, held_out) in corpora.items():
        cutters = Cutter("en"), Cutter.learn([words for _, words in train], "en")
        rows.append([name, *(f"{token_f1(cutter, held_out):.4f}" for cutter in cutters)])
    show("Cutting raw text (F1 of tokens)", ["Held out", "spaCy's rules", "Fitted to train"], rows)
