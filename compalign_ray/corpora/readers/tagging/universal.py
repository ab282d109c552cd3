"""The parts of speech of CoNLL-U, and the semantic roles that Universal Propositions adds to it."""

from collections.abc import Iterable, Iterator

from compalign_ray.corpora.readers import conllu
from compalign_ray.corpora.readers.tagging.schemes import OUTSIDE
from compalign_ray.corpora.readers.tagging.sentences import TaggedFile, TaggedSentence

PARTS_OF_SPEECH = ("upos", "xpos")
_EMPTY = "_"
_PREDICATE = "V"


def _sentences(lines: Iterable[str], place: str) -> Iterator[conllu.Sentence]:
    filled = ((number, line) for number, line in enumerate(lines, start=1) if line.strip(" \t\r\n"))
    return conllu.sentences(filled, place, further_columns=True)


def read_parts_of_speech(lines: Iterable[str], place: str, column: str) -> TaggedFile:
    """Read each word with its tag in `column`, which is one of PARTS_OF_SPEECH."""
    position = PARTS_OF_SPEECH.index(column)
    sentences = [
        TaggedSentence(sentence.line, sentence.words, [tag.split(" ", 1)[position] for tag in sentence.tags])
        for sentence in _sentences(lines, place)
    ]
    return TaggedFile(place, sentences)


def read_propositions(lines: Iterable[str], place: str, *, with_roles: bool = True) -> TaggedFile:
    """Read the sentences that have a predicate. A role stands on its argument's head, and is a span of that word.

    Column 11 has the sense of each word that is a predicate, and a column of roles for each predicate follows.
    Without `with_roles`, those are not read.
    """
    file = TaggedFile(place)
    unannotated = []
    for sentence in _sentences(lines, place):
        if any(line.startswith("#") and line.partition("=")[2].strip() == "no-up" for line in sentence.lines):
            unannotated.append(sentence.line)
            continue
        rows = [line.split("\t") for line in sentence.lines]
        further = [row[conllu.COLUMNS :] or [_EMPTY] for row in rows if row[0].isdecimal()]
        predicates = [word for word, (sense, *_) in enumerate(further) if sense not in (_EMPTY, "")]
        for word, (_, *roles) in enumerate(further if with_roles else ()):
            if not all(roles) or (len(roles) != len(predicates) and (predicates or set(roles) - {_EMPTY})):
                raise file.fault(
                    sentence.line,
                    f"the sentence that starts here has {len(predicates)} predicates in column 11, and its word "
                    f"{word + 1} has {len(list(filter(None, roles)))} columns of roles after that. Give every word one "
                    "for each predicate, with _ where it has no role.",
                )
        frames = [
            {"predicate": predicate, "tags": [_tag(row[column]) if with_roles else OUTSIDE for row in further]}
            for column, predicate in enumerate(predicates, start=1)
        ]
        if frames:
            file.sentences.append(TaggedSentence(sentence.line, sentence.words, frames))
    file.note(unannotated, "Sentences that are marked no-up have no annotation, and are left out ({}).")
    return file


def _tag(role: str) -> str:
    return OUTSIDE if role in (_EMPTY, _PREDICATE) else f"B-{role}"
