"""The model that `api.fit` returns."""

from pathlib import Path

from compalign_ray.in_python.study_tables import StudyTables
from compalign_ray.inference.classifier import TextClassifier
from compalign_ray.inference.ensemble import Ensemble
from compalign_ray.inference.folder import read_description
from compalign_ray.inference.manifest import MEMBERS


class FittedModel(TextClassifier):
    """A classifier together with the results of the search that chose it."""

    _PICKLED = (*TextClassifier._PICKLED, "study")

    def __init__(self, folder: Path, study: StudyTables) -> None:
        super().__init__(folder)
        self.study = study

    def _repr_html_(self) -> str:
        return self.study._repr_html_()


class _FittedEnsemble(FittedModel, Ensemble):
    pass


def load_fitted(folder: Path, study: StudyTables) -> FittedModel:
    """Load the export in a temporary folder, which may then be deleted."""
    return _FittedEnsemble(folder, study) if MEMBERS in read_description(folder) else FittedModel(folder, study)
