"""The README of an exported model."""

from typing import Any

from compalign_ray.export.calibrating import Calibration
from compalign_ray.inference.folder import format_of
from compalign_ray.report.calibration import BINS
from compalign_ray.report.escaping import markdown_text
from compalign_ray.report.numbers import beside_text, score_text
from compalign_ray.store.records import label
from compalign_ray.tasks.kinds import KINDS

REFITTED = (
    "**These weights were refitted** on {splits} ({examples:,} examples). {test} The dev score and any calibration "
    "come from the study's model, which has the same parameters and was trained on train alone."
)
POOLED = (
    "The study had {folds} folds. The test score is that of their pooled predictions, each fold having chosen on its "
    "own dev rows, and the dev score is their mean. This model's settings were chosen over all folds. Unless it was "
    "refitted, each of its networks is the one that a single fold trained."
)
GIVEN_TREES = (
    "It was trained and scored on the corpus's own trees, and reads a text that is such a tree, in brackets. Any "
    "other text is parsed by spaCy, whose trees differ, so expect a lower score there."
)
GIVEN_TAGS = (
    "It was trained and scored on the treebank's own tags, and takes them from CoNLL-U input. Raw text is tagged by "
    "spaCy, so expect a lower score there; a study with `task.tags: predicted` measures that and does better at it."
)
GIVEN_TOKENS = (
    "It was trained and scored on the corpus's own tokens, and keeps those of a CoNLL file. Raw text is cut by rules "
    "that were fitted to them, and where those cut otherwise, expect a lower score. Its probabilities are not "
    "calibrated."
)


def model_card(model: dict[str, Any], notes: list[str], calibration: Calibration | None) -> str:
    metric = model["shape"]["metric"]
    parses = format_of(model).annotated
    facts = {"Cell": model["cell"], "Labels": ", ".join(model["labels"]) or "none, since it predicts a number"}
    if not parses:
        facts["Reads the columns"] = ", ".join(model["columns"])
    facts |= {
        "Language": model["language"],
        "Words known": f"{model['words']:,}",
        f"Dev {metric}": score_text(model["dev_score"]),
        f"Test {metric}": score_text(model["test_score"]) or "not measured",
        **{f"Test {name}": beside_text(name, score) for name, score in model["test_beside"].items()},
        "Parameters": " ".join(f"{name}={label(value)}" for name, value in model["params"].items()),
    }
    what, file, remarks = _usage(model)
    paragraphs = [
        f"# {markdown_text(model['study'])}",
        f"A {what}, exported by compalign-ray {model['exported_by']}.",
        f"    compalign-search predict THIS_FOLDER {file}",
        *map(markdown_text, notes),
        "\n".join(f"- {name}: {markdown_text(value)}" for name, value in facts.items()),
        "Its scores hold for text like the study's. It carries the study's words, and any vectors or encoder that it "
        "reads, with their biases and their licences.",
    ]
    if "folds" in model:
        paragraphs.append(POOLED.format(folds=model["folds"]))
    if refit := model.get("refit"):
        test = "No row is left to test them on." if "test" in refit["splits"] else "Any test score here is their own."
        paragraphs.append(REFITTED.format(splits=" + ".join(refit["splits"]), examples=refit["examples"], test=test))
    if model["params"].get("trees") == "given":
        paragraphs.append(GIVEN_TREES)
    paragraphs += remarks
    if calibration:
        paragraphs += _probabilities(calibration)
    return "\n\n".join(paragraphs) + "\n"


def _usage(model: dict[str, Any]) -> tuple[str, str, list[str]]:
    """Return what the model is called, what `predict` may be given, and what to know of that input."""
    if format_of(model).annotated:
        return "parser", "texts.txt", [GIVEN_TAGS] if model["tags"] == "given" else []
    if tagging := KINDS[model["shape"]["kind"]].tagging:
        return "tagger", '--text "She sold it" --predicate sold' if tagging.predicates else "texts.txt", [GIVEN_TOKENS]
    return "text classifier" if model["labels"] else "model that scores texts", "texts.csv", []


def _probabilities(calibration: Calibration) -> list[str]:
    errors = [
        {"split": split, **{f"calibration error {when}": score_text(error) for when, error in by_time.items()}}
        for split, by_time in calibration.errors.items()
    ]
    return [
        "## Probabilities",
        f"They are scaled by a temperature of {calibration.temperature:.2f}, which was fitted on dev and changes no "
        f"label. The calibration error is the mean gap between confidence and accuracy, over {BINS} bins. "
        "Chance alone makes it larger on a small split. For linear models that were cross-validated, dev here includes "
        "their out-of-fold answers on train.",
        _table(errors),
        "`predict --abstain P` gives no prediction where the best probability is under P. Choose P from these "
        "results, which come from the same rows as the calibration error on dev:",
        _table(calibration.coverage),
    ]


def _table(rows: list[dict[str, str]]) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *(list(row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
