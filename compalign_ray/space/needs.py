"""Whether a trial's parameters suit one another, its model and the task."""

from compalign_ray.corpora.readers.formats import FORMATS
from compalign_ray.models.catalogue import CATALOGUE
from compalign_ray.models.entry import LOGITS, TAGS
from compalign_ray.models.finding import find_model
from compalign_ray.models.inputs import TEXT_LEVEL
from compalign_ray.models.recipe import Recipe
from compalign_ray.section import SpaceFault
from compalign_ray.space.schema import Space
from compalign_ray.space.views import NEEDS
from compalign_ray.tasks.needs import reads_phrases
from compalign_ray.tasks.settings import TreeSettings, WindowSettings


def fault_at(space: Space, name: str, message: str) -> SpaceFault:
    """Place a fault at a trial parameter, in whichever section the space gives it."""
    section = next((section for section in ("grid", "search") if name in getattr(space, section)), "fixed")
    return SpaceFault((section, name), message)


def lacks_views(space: Space, model: str) -> SpaceFault:
    """Explain that none of the space's `views` suits the model."""
    need = NEEDS[find_model(model).inputs.views[0]]
    return fault_at(space, "model", f"{model} needs {need}. Add one to `embeddings` and to `views`.")


def check_model(space: Space, model: str) -> None:
    """The model has to give the output that the kind of task scores."""
    entry = find_model(model)
    wanted = space.task.kind.output
    if entry.trees and "trees" in entry.parameters():
        raise fault_at(space, "model", f"{model} reads trees, so it cannot call a parameter `trees`. Rename that.")
    if entry.inputs.label_names and (space.task.paired or not space.task.kind.predicts_labels):
        fault = "learns from the labels' names, so it needs a task that labels single texts. Use linear-probe."
        raise fault_at(space, "model", f"{model} {fault}")
    if entry.needs_classes and wanted == LOGITS and not space.task.kind.has_classes:
        other = "quick-tune" if entry.inputs.fine_tunes else "ngram-linear"
        raise fault_at(space, "model", f"{model} needs a task with one class for each example. Use {other}.")
    if wanted in entry.builds:
        return
    formats = [
        name
        for name, corpus_format in FORMATS.items()
        if any(kind.output == entry.output for kind in corpus_format.kinds.values())
    ]
    fault = f"needs `format: {' or '.join(formats)}`"
    if entry.output == LOGITS or wanted == TAGS:
        fault = f"is not a {'tagger' if wanted == TAGS else 'parser'}"
    suited = ", ".join(name for name, other in CATALOGUE.items() if wanted in other.builds)
    advice = "Remove it." if wanted == LOGITS else f"Use {suited}."
    raise fault_at(space, "model", f"{model} {fault}. {advice}")


def check_trial(space: Space, recipe: Recipe) -> None:
    windows = recipe.pick(WindowSettings)
    if windows.window and (windows.window_step or 0) > windows.window:
        raise fault_at(
            space,
            "window_step",
            f"A step of {windows.window_step} would skip words between windows of {windows.window}. "
            "Make it no larger than `window`.",
        )
    _check_tokens(space, recipe)
    _check_views(space, recipe)


def _check_tokens(space: Space, recipe: Recipe) -> None:
    task = space.task
    preprocess = recipe.params["preprocess"]
    given_trees = recipe.pick(TreeSettings).trees == "given"
    if given_trees and not task.reader.own_tokens:
        advice = "Use dependency, balanced or left-branching."
        raise fault_at(space, "trees", f"The format {task.format} gives no trees. {advice}")
    fault = None
    if preprocess == "given" and not task.reader.own_tokens:
        fault = f"The format {task.format} gives no tokens of its own. Use plain."
    elif preprocess != "given" and given_trees:
        fault = f"Given trees have their own tokens. Remove `{preprocess}`, or set `trees: dependency`."
    elif preprocess != "given" and task.reader.annotated:
        fault = f"A treebank has its own tokens. Remove `{preprocess}`."
    elif preprocess != "given" and task.kind.tagging:
        fault = f"The tags belong to the corpus's own tokens. Remove `{preprocess}`."
    elif preprocess != "plain" and task.kind.entities:
        fault = f"`{preprocess}` could drop an entity's words. Use plain."
    if fault:
        raise fault_at(space, "preprocess", fault)


def _check_views(space: Space, recipe: Recipe) -> None:
    inputs = recipe.entry.inputs
    for name in recipe.views:
        kind = space.embeddings[name].kind
        if kind not in (*inputs.views, *inputs.beside) or (kind in TEXT_LEVEL and space.task.reader.annotated):
            model = recipe.params["model"]
            raise fault_at(space, "views", f"{name} has no vectors of words, which {model} needs. Remove it.")
        if space.task.kind.tagging and space.embeddings[name].max_length:
            fault = "A tagger reads every token, and a long sentence in windows. Remove it."
            raise SpaceFault(("embeddings", name, "max_length"), fault)
        if kind in TEXT_LEVEL and reads_phrases(recipe):
            fault = f"{name} has a vector for each sentence and none for its phrases. Set `phrases: false`."
            raise fault_at(space, "views", fault)


def check_ensemble(space: Space) -> None:
    if not space.confirm.ensemble:
        return
    where = ("confirm", "ensemble")
    if space.task.kind.mixing is None:
        raise SpaceFault(where, "Parsers' trees cannot be averaged. Remove the key.")
    if not space.confirm.seeds:
        raise SpaceFault(where, "The ensemble is made of confirmed models. Set confirm.seeds to 1 or more.")


def check_student(space: Space) -> None:
    if not space.confirm.student:
        return
    where = ("confirm", "student")
    if space.task.kind.mixing is None:
        raise SpaceFault(where, "A student gives labels or scores, and cannot parse. Remove the key.")
    if space.task.kind.tagging:
        raise SpaceFault(where, "A student labels whole texts, and cannot tag tokens. Remove the key.")
    if space.task.kind.entities:
        raise SpaceFault(where, "A student reads plain text, and would not see the marked entities. Remove the key.")
    if not space.confirm.seeds:
        raise SpaceFault(where, "The student's teacher is a confirmed model. Set confirm.seeds to 1 or more.")
