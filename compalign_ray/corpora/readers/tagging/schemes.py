"""Tell tags that mark spans from plain ones, and turn every scheme of spans into BIO."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from compalign_ray.corpora.readers.tagging.sentences import TaggedFile

OUTSIDE = "O"
UNTYPED = "SPAN"
"""The label of the spans of a corpus whose tags are a bare B, I and O."""
_MARKED = re.compile(
    r"(?P<place>[BIESLUM]|[bieslum](?=-))(?:[-_](?P<label>.+))?|(?P<label_first>.+)[-_](?P<place_last>[BIESLUM])"
)
_OUTSIDES = (OUTSIDE, "o")
_OPENING = "BSU"
_CLOSING = "ELSU"


def place_and_label(tag: str) -> tuple[str, str] | None:
    """Split a tag such as B-PER, b-per, B_PER, PER-B or B. Return None for any other, and for O."""
    if not (match := _MARKED.fullmatch(tag)):
        return None
    return (match["place"] or match["place_last"]).upper(), match["label"] or match["label_first"] or UNTYPED


def are_marked(tags: Counter[str]) -> bool:
    """Say whether some tags are in a scheme such as BIO. Parts of speech such as S and L alone are not."""
    others = tags.keys() - set(_OUTSIDES)
    marked = [parts for parts in map(place_and_label, others) if parts]
    return 2 * len(marked) > len(others) and any(place in "BIU" or label != UNTYPED for place, label in marked)


def are_spans(tags: Counter[str]) -> bool:
    """Say whether some tags mark spans: by a scheme, or as bare labels on a few tokens among many with O or 0."""
    return are_marked(tags) or 2 * (tags[OUTSIDE] + tags["0"]) > tags.total()


def count_tags(file: TaggedFile) -> Counter[str]:
    return Counter(tag for sentence in file.sentences for tag in sentence.label)


def renamed(tag: str, names: Mapping[str, str]) -> str:
    """Return the new name of a tag, or the tag with the new name of its span's label."""
    if tag not in names and (parts := place_and_label(tag)) and parts[1] in names:
        return OUTSIDE if names[parts[1]] == OUTSIDE else f"{parts[0]}-{names[parts[1]]}"
    return names.get(tag, tag)


def as_bio(tags: Sequence[tuple[str, str] | None]) -> list[str]:
    """Write the spans of one sentence in BIO, given each token's place and label, or None outside a span.

    As in conlleval, a token that cannot continue the span before it opens one. That reads IOB1, BIOES and BILOU alike.

    Example:
        >>> as_bio([("I", "PER"), ("B", "PER"), ("E", "PER"), None, ("U", "LOC")])
        ['B-PER', 'B-PER', 'I-PER', 'O', 'B-LOC']
    """
    written = []
    open_label = None
    for tag in tags:
        if tag is None:
            written.append(OUTSIDE)
            open_label = None
            continue
        place, label = tag
        written.append(f"{'I' if label == open_label and place not in _OPENING else 'B'}-{label}")
        open_label = None if place in _CLOSING else label
    return written


def convert_to_bio(file: TaggedFile) -> None:
    """Rewrite a file's tags in BIO. If they have no scheme, each run of one label is a span."""
    tags = count_tags(file)
    has_scheme = are_marked(tags)
    if tags["0"] and not has_scheme:
        raise file.fault(
            file.sentences[0].line,
            "the tags are numbers, which do not say where a span starts. Name each in a space's task, as in "
            "`labels: {0: O, 1: B-PER, 2: I-PER}`, or score them as plain tags with `target: tags` (or --target tags).",
        )
    parts = {tag: place_and_label(tag) if has_scheme else ("I", tag) for tag in tags} | dict.fromkeys(_OUTSIDES)
    unopened = []
    spans = 0
    for sentence in file.sentences:
        given = [parts[tag] for tag in sentence.label]
        for word, (tag, part) in enumerate(zip(sentence.label, given, strict=True)):
            if part is None and tag not in _OUTSIDES:
                raise file.fault(
                    sentence.line_of(word),
                    f"the tag {tag[:40]!r} does not say where in a span its token is, as the file's other tags do. "
                    "Write it as the letter O, or with B- or I- before its label.",
                )
        sentence.label = as_bio(given)
        openings = [(word, part) for word, part in enumerate(given) if part and sentence.label[word][0] == "B"]
        unopened += [sentence.line_of(word) for word, (place, _) in openings if place not in _OPENING]
        spans += len(openings)
    if not has_scheme:
        file.note(unopened, "The tags have no B- or I-, so each run of one label is read as a span ({}).")
    elif 2 * len(unopened) < spans:  # in IOB1, that is how nearly every span opens
        file.note(unopened, "Spans that open without a B- tag each count as a span of their own ({}).")
