"""The model that `api.fit` returns."""

import shutil
import weakref
from pathlib import Path

from compalign_ray.export.placing import open_destination, place
from compalign_ray.in_python.study_tables import StudyTables
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.ensemble import Ensemble
from compalign_ray.inference.folder import MEMBERS, read_description
from compalign_ray.progress import SILENT


class FittedModel(TextClassifier):
    """A classifier whose export lies in a temporary folder, which is deleted with it."""

    def __init__(self, folder: Path, study: StudyTables) -> None:
        super().__init__(folder)
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.study = study
        """The results of the search that chose it."""

    def save(self, folder: str | Path) -> None:
        """Write the model to a folder or to S3, as `export` does. `api.load_model` and `predict` read it."""
        place(Path(self.location), self.description, open_destination(str(folder)), SILENT)

    def _repr_html_(self) -> str:
        return self.study._repr_html_()


class _FittedEnsemble(FittedModel, Ensemble):
    pass


def load_fitted(folder: Path, study: StudyTables) -> FittedModel:
    """Load the export in a temporary folder, which the model then owns."""
    return _FittedEnsemble(folder, study) if MEMBERS in read_description(folder) else FittedModel(folder, study)
