"""The model that `api.fit` returns."""

from pathlib import Path

import pyarrow as pa

from compalign_ray.export.exporting import export_again
from compalign_ray.in_python.study_tables import StudyTables
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.ensemble import Ensemble
from compalign_ray.inference.folder import read_description
from compalign_ray.inference.manifest import MEMBERS
from compalign_ray.progress import WARNINGS


class FittedModel(TextClassifier):
    """A classifier together with the results of the search that chose it, as `api.fit` returns it.

    Attributes:
        study: The search's tables and verdict.

    Example:
        Here `fitted` is the model in the example of `api.fit`.

        >>> fitted.study.summary["cell"].to_pylist()
        ['ngram-linear']
    """

    _PICKLED = (*TextClassifier._PICKLED, "study", "_dev")

    def __init__(self, folder: Path, study: StudyTables, dev: pa.Table) -> None:
        super().__init__(folder)
        self.study = study
        self._dev = dev

    def save(self, folder: str | Path, format: str = "torch") -> None:
        """Write the model to a folder or to S3, as `export` does.

        Args:
            folder: The folder or the s3:// address for the model. It must be new, empty or an earlier export.
            format: "torch"; or "onnx" or "onnx-int8", which add graphs and a `predict.py` that needs no torch. The
                graphs are checked on the dev rows of the search, which the model keeps for this.

        Example:
            >>> fitted.save("ticket-model")
            >>> api.load_model("ticket-model").predict(["I forgot my password"]).labels
            ['login']
        """
        if format == "torch":
            super().save(folder)
        else:
            export_again(self.files, str(folder), format, self._dev, WARNINGS)

    def _repr_html_(self) -> str:
        return self.study._repr_html_()


class _FittedEnsemble(FittedModel, Ensemble):
    pass


def load_fitted(folder: Path, study: StudyTables, dev: pa.Table) -> FittedModel:
    """Load the export in a temporary folder, which may then be deleted."""
    return (
        _FittedEnsemble(folder, study, dev) if MEMBERS in read_description(folder) else FittedModel(folder, study, dev)
    )
