"""What annotation tools put into their exports."""

from typing import Any

VERDICT_COLUMN = "answer"
VERDICTS = {"accept", "reject", "ignore"}
"""Prodigy writes one of these for each row. The label of a row that is not accepted does not hold."""


def flattened(record: dict[str, Any]) -> dict[str, Any]:
    """Return a task of Label Studio's full export as its data and its choices, and any other record as it is.

    Of several annotations, the first that was not cancelled counts.
    """
    if not (isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)):
        return record
    kept = [own for own in _objects(record["annotations"]) if not own.get("was_cancelled")]
    row = dict(record["data"])
    for result in _objects(kept[0].get("result")) if kept else ():
        kind = result.get("type")
        if kind in ("choices", "rating", "number") and isinstance(result.get("value"), dict):
            row[str(result.get("from_name"))] = result["value"].get(kind)
    return row


def _objects(values: Any) -> list[dict[str, Any]]:
    return [value for value in values if isinstance(value, dict)] if isinstance(values, list) else []
