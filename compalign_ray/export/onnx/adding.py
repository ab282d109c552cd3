"""Add to a written export all that `--format onnx` promises, and check it."""

from pathlib import Path
from typing import Any

from compalign_ray.corpora.corpus import load_corpus
from compalign_ray.errors import InputError
from compalign_ray.export.onnx.bundling import write_code, write_requirements
from compalign_ray.export.onnx.checking import Dev
from compalign_ray.export.onnx.converting import check_convertible, has_encoder, write_graphs
from compalign_ray.export.onnx.graph import Unsupported
from compalign_ray.export.onnx.runtime.sessions import GRAPHS
from compalign_ray.inference.ensemble import load_classifier
from compalign_ray.inference.manifest import CARD, write_description
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.report.numbers import score_text
from compalign_ray.space.schema import Space

_USAGE = """
## Without torch

    pip install -r THIS_FOLDER/requirements.txt
    python THIS_FOLDER/predict.py texts.txt

Each line is one text, or a pair with a tab between.

"""


def add_onnx(
    folder: Path, description: dict[str, Any], space: Space, reporter: Reporter, *, int8: bool
) -> dict[str, Any]:
    """Add the graphs and their code to the export in `folder`, and return what the check on dev found."""
    try:
        check_convertible(description)
        write_description(folder, description)
        model = load_classifier(folder)
        packages = write_graphs(folder / GRAPHS, model, int8=False)
    except Unsupported as part:
        raise InputError(
            f"{description['cell']} cannot be exported to ONNX, since there is no graph for {part}. Leave out "
            "--format, or export another --cell."
        ) from None
    dev = Dev(load_corpus(space.task, space.seed, SILENT).splits["dev"], model, reporter)
    exact = dev.of_graphs(folder, "Predicting dev with ONNX")
    found = {"dev_rows": dev.rows, "difference": dev.check(exact), "dev_score": exact.score, "int8_dev_score": None}
    if int8 and has_encoder(description):
        write_graphs(folder / GRAPHS, model, int8=True)
        found["int8_dev_score"] = dev.of_graphs(folder, "Predicting dev in int8").score
    elif int8:
        reporter.note(f"{description['cell']} has no encoder, so nothing in it is made int8.")
    write_code(folder)
    write_requirements(folder, packages)
    summary = _summary(found, description)
    with (folder / CARD).open("ab") as card:
        card.write(f"{_USAGE}{summary}\n".encode())
    reporter.tell(summary)
    return found


def _summary(found: dict[str, Any], description: dict[str, Any]) -> str:
    text = (
        f"On {found['dev_rows']:,} dev rows, ONNX in float32 differs from torch by at most {found['difference']:.0e}."
    )
    if found["int8_dev_score"] is None:
        return text
    text += (
        f" The encoders are exported in int8, which gives a dev {description['shape']['metric']} of "
        f"{score_text(found['int8_dev_score'])} against {score_text(found['dev_score'])} in float32."
    )
    if description.get("refit"):
        text += " The model was refitted on dev, so both are too high, and the cost may be larger on new texts."
    return text
