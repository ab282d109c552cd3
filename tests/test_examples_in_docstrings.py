"""Run the example in the docstring of everything public. They go on from one another, in one folder."""

import doctest
import inspect

import pytest

from compalign_ray import api, plugin
from compalign_ray.inference.predictions import Predictions
from tests.lecture import needs_parser
from tests.releases.pinned import FIXTURES, unpacked

FIRST = [api.fit, api.run, api.export, api.Tagger]
"""The other examples use what these make."""
OTHERS = [getattr(api, name) for name in api.__all__ if getattr(api, name) not in FIRST]
METHODS = [
    api.TextClassifier.predict,
    api.Tagger.predict,
    api.TextClassifier.save,
    api.FittedModel.save,
    Predictions.to_pandas,
]

pytestmark = pytest.mark.filterwarnings("ignore:The data are generated", "ignore:No trial of this space uses")


def run_example(subject, names):
    """Run the example among these names, check what it prints, and return the names that it leaves."""
    example = doctest.DocTestParser().get_doctest(subject.__doc__, names, subject.__qualname__, None, None)
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    failed, attempted = runner.run(example, out=report.append, clear_globs=False)
    assert attempted, f"{subject.__qualname__} has no example."
    assert not failed, "".join(report)
    return example.globs


@pytest.fixture(scope="module")
def names(tmp_path_factory):
    """The names that the first examples leave, in the folder that they leave, which also has a parser."""
    with unpacked(FIXTURES / "v2", tmp_path_factory.mktemp("examples")) as folder:
        (folder / "models/dependencies").rename("my-parser")
        names = {"api": api}
        for subject in FIRST:
            names = run_example(subject, names)
        yield names


@pytest.mark.parametrize("name", plugin.__all__)
def test_each_example_of_the_plugin_interface(name):
    subject = getattr(plugin, name)
    run_example(subject, vars(inspect.getmodule(subject)))


@pytest.mark.slow
@pytest.mark.parametrize("subject", [*OTHERS, *METHODS, pytest.param(api.Parser.parse, marks=needs_parser)])
def test_each_example_of_the_api(subject, names):
    run_example(subject, names)
