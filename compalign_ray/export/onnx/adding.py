"""Add to a written export all that `--format onnx` promises, and check it."""

from pathlib import Path
from typing import Any

import pyarrow as pa

from compalign_ray.errors import InputError
from compalign_ray.export.onnx.bundling import write_code, write_requirements
from compalign_ray.export.onnx.checking import Dev
from compalign_ray.export.onnx.converting import Converter, check_convertible
from compalign_ray.export.onnx.int8 import quantised
from compalign_ray.export.onnx.runtime.model import OnnxModel
from compalign_ray.export.onnx.runtime.sessions import GRAPHS
from compalign_ray.export.onnx.tracing import Unsupported
from compalign_ray.inference.ensemble import load_classifier
from compalign_ray.inference.manifest import CARD, write_description
from compalign_ray.progress import Reporter
from compalign_ray.report.numbers import score_text

_USAGE = """
## Without torch

    pip install -r THIS_FOLDER/requirements.txt
    python THIS_FOLDER/predict.py texts.csv

"""


def add_onnx(folder: Path, description: dict[str, Any], dev_rows: pa.Table, reporter: Reporter, *, int8: bool) -> None:
    """Add the graphs and their code to the export in `folder`, and note their check on dev in `description`."""
    try:
        check_convertible(description)
        write_description(folder, description)
        model = load_classifier(folder)
        converter = Converter(folder / GRAPHS)
        with reporter.stage("Tracing the model"):
            converter.write(model)
        dev = Dev(dev_rows, model, reporter)
        found: dict[str, Any] = {**dev.check(folder), "int8_dev_score": None}
    except Unsupported as part:
        raise InputError(
            f"{description['cell']} cannot be exported to ONNX, since there is no graph for {part}. Leave out "
            "--format, or export another --cell."
        ) from None
    if int8 and converter.encoder_graphs:
        for name, graph in converter.encoder_graphs.items():
            converter.save(name, quantised(graph))
        found["int8_dev_score"] = dev.score(OnnxModel(folder), "Predicting dev in int8")[1]
    elif int8:
        reporter.note(f"{description['cell']} has no encoder, so nothing in it is made int8.")
    write_code(folder)
    write_requirements(folder, converter.packages)
    summary = _summary(found, description)
    with (folder / CARD).open("ab") as card:
        card.write(f"{_USAGE}{summary}\n".encode())
    reporter.tell(summary)
    description["onnx"] = found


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
