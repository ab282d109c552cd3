"""What annotation tools put into their exports."""

from collections import Counter, defaultdict
from statistics import median_low
from typing import Any

from compalign_ray.corpora.tables.cells import as_cells

VERDICT_COLUMN = "answer"
VERDICTS = {"accept", "reject", "ignore"}
"""Prodigy writes one of these for each row. The label of a row that is not accepted does not hold."""

Record = dict[str, Any]


def flattened(record: Record, *, by_majority: bool) -> Record:
    """Return a task of Label Studio's full export as its data and its answers, and any other record as it is.

    The ground truth counts, or else the majority of the annotations. Without `by_majority`, the first does.
    """
    if not _is_task(record):
        return record
    kept = _annotations(record)
    truths = [annotation for annotation in kept if annotation.get("ground_truth")]
    counted = (truths or kept) if by_majority else kept[:1]
    return record["data"] | {question: _majority(given) for question, given in _answers(counted).items()}


def with_spans(task: Record) -> Record:
    """Return a task of Label Studio as its data and the `spans` of its ground truth, or else of its first annotation.

    A task that nobody has annotated gets Prodigy's verdict `ignore`. Any other record is returned as it is.
    """
    if not _is_task(task):
        return task
    kept = sorted(_annotations(task), key=lambda annotation: not annotation.get("ground_truth"))
    if not kept:
        return task["data"] | {VERDICT_COLUMN: "ignore"}
    results = _objects(kept[0].get("result"))
    return task["data"] | {"spans": [result.get("value") for result in results if result.get("type") == "labels"]}


def is_disputed(record: Record) -> bool:
    """Tell whether a record is a task of Label Studio whose annotations differ."""
    answers = _answers(_annotations(record)).values() if _is_task(record) else ()
    return any(len(set(map(_choices, given))) > 1 for given in answers)


def taxonomy_labels(paths: Any) -> list[str] | None:
    """Name each choice in a taxonomy by its whole path, since two branches may end in the same name."""
    if not (isinstance(paths, list) and all(isinstance(path, list) for path in paths)):
        return None
    return [" > ".join(as_cells(path)) for path in paths]


def _is_task(record: Record) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def _annotations(task: Record) -> list[Record]:
    return [annotation for annotation in _objects(task["annotations"]) if not annotation.get("was_cancelled")]


def _answers(annotations: list[Record]) -> dict[str, list[Any]]:
    """Return, for each question, the answer of each annotation that has one."""
    answers = defaultdict(list)
    for annotation in annotations:
        for question, result in {
            str(each.get("from_name")): each for each in _objects(annotation.get("result"))
        }.items():
            kind = result.get("type")
            if kind in ("choices", "rating", "number", "taxonomy") and isinstance(result.get("value"), dict):
                answer = result["value"].get(kind)
                answers[question].append(taxonomy_labels(answer) if kind == "taxonomy" else answer)
    return answers


def _choices(answer: Any) -> frozenset[str]:
    return frozenset(as_cells(answer if isinstance(answer, list) else [answer]))


def _majority(answers: list[Any]) -> Any:
    """Return the median of numbers, the choices that most annotations have, or else the commonest answer.

    Of answers that are equally common, the earliest counts.
    """
    if all(isinstance(answer, int | float) for answer in answers):
        return median_low(answers)
    chosen = list(map(_choices, answers))
    commonest, count = Counter(chosen).most_common(1)[0]
    votes = Counter(choice for choices in chosen for choice in choices)
    if 2 * count <= len(answers) and (agreed := sorted(name for name, n in votes.items() if 2 * n > len(answers))):
        return agreed
    return answers[chosen.index(commonest)]


def _objects(values: Any) -> list[Record]:
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []
