"""Answer many rows at once, so that a row which the model refuses costs no other row its answer."""

from compalign_ray.errors import InputError
from compalign_ray.inference.predictor import Answers, RowPredictor


def answer_or_refuse(model: RowPredictor[Answers], columns: list[list[str]]) -> tuple[Answers, dict[int, str]]:
    """Return the answers, in which a refused row is like an empty one, and the reason for each refusal by its row."""
    count = len(columns[0])
    try:
        return model.answer(columns), {}
    except InputError as error:
        if count == 1:
            return model.answer([[""] for _ in columns]), {0: str(error)}
    half = count // 2
    first, first_refusals = answer_or_refuse(model, [column[:half] for column in columns])
    second, second_refusals = answer_or_refuse(model, [column[half:] for column in columns])
    refusals = first_refusals | {half + row: reason for row, reason in second_refusals.items()}
    return first.joined([first, second]), refusals
