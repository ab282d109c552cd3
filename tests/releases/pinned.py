"""What the tests of every pinned release share."""

import shutil
import sys
import tarfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from compalign_ray.cli import main

FIXTURES = Path(__file__).parents[1] / "fixtures"
GENERAL_DEFAULTS = "task.rules.defaults=general"
"""With this change, a new study has the defaults of the releases."""
NOT_RESUMED = ("tfidf", "own")
"""One family's model is retired, and the other's trials have new ids. test_migration.py runs those studies."""


@contextmanager
def unpacked(release, folder):
    """Work among a release's inputs, spaces, studies and models, in another folder than the one where it wrote them."""
    with tarfile.open(release / "project.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    shutil.copy(release / "cnn.py", folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(sys, "path", list(sys.path))
        yield folder
    sys.modules.pop("cnn", None)


def assert_curves(snapshot, released, *, but=()):
    """Compare every trial's epochs with the release's, leaving out the models in `but`."""
    curves = {key: curve for key, (model, *curve) in released.items() if model not in but}
    found = {
        trial.id: fold.history(trial).epochs
        for fold in snapshot.folds
        for trial in fold.trials()
        if trial.params["model"] not in but
    }
    assert found.keys() == curves.keys()
    for key, epochs in found.items():
        for record, (dev_loss, measures) in zip(epochs, curves[key], strict=True):
            assert record.dev_loss == pytest.approx(dev_loss, rel=1e-3), released[key][0]
            assert record.measures == pytest.approx(measures, rel=1e-3), released[key][0]


def assert_keeps_flags(name, released):
    command = main
    for word in name.split()[1:]:
        command = command.commands[word]
    # A flag may gain its negation.
    spellings = ((" ".join(param.opts), " ".join([*param.opts, *param.secondary_opts])) for param in command.params)
    offered = [flag for both in spellings for flag in dict.fromkeys(both)]
    assert [flag for flag in offered if flag in released] == released
