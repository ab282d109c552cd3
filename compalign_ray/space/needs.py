"""Whether a trial's parameters suit one another, its model and the task."""

from typing import Any

from compalign_ray.identity import view_names
from compalign_ray.models.catalogue import CATALOGUE, find_model
from compalign_ray.section import SpaceFault
from compalign_ray.space.schema import Space, ViewSpec
from compalign_ray.space.task import TREEBANKS, WITH_TOKENS

OWN_DOC2VEC = "doc2vec"


def with_own_views(space: Space, models: list[str]) -> Space:
    """Paragraph vectors need no file, so a space that names the model and no such view is given one."""
    wanted = any(find_model(model).text_view == "doc2vec" for model in models)
    if not wanted or any(view.text_kind == "doc2vec" for view in space.embeddings.values()):
        return space
    if OWN_DOC2VEC in space.embeddings:
        raise SpaceFault(("embeddings", OWN_DOC2VEC), "paragraph-vector needs this name. Rename the view.")
    view = ViewSpec(train="doc2vec", dim=300, epochs=20)
    return space.model_copy(update={"embeddings": space.embeddings | {OWN_DOC2VEC: view}})


def views_read(space: Space, model: str, views: str | None) -> str | None:
    """Those of `views` that the model reads, or None if it can do nothing with them.

    A model of whole texts keeps the views of its kind. If the space has just one, that is what it reads.
    """
    kind, kinds = find_model(model).text_view, {name: view.text_kind for name, view in space.embeddings.items()}
    names = views.split("+") if views else [name for name in kinds if kinds[name] != "doc2vec" or kind]
    if kind is None:
        return "+".join(names) if any(kinds[name] is None for name in names) else None
    own = [name for name in kinds if kinds[name] == kind]
    return "+".join(own if len(own) == 1 else [name for name in names if name in own]) or None


def unfed(space: Space, model: str) -> SpaceFault:
    """For a model that none of the space's `views` suits."""
    if find_model(model).text_view == "encoder":
        need = "a sentence encoder, as in `M: {encoder: sentence-transformers/all-MiniLM-L6-v2}`"
    else:
        need = "a view with `train: doc2vec`" if find_model(model).text_view else "a view of words"
    return SpaceFault(_where(space, "model"), f"{model} needs {need}. Add one to `embeddings` and to `views`.")


def _where(space: Space, name: str) -> tuple[str, str]:
    return next((section for section in ("grid", "search") if name in getattr(space, section)), "fixed"), name


def check_model(space: Space, model: str) -> None:
    """A parser needs its kind of treebank, and a treebank a parser."""
    needs, given = find_model(model).parses, space.task.format
    if needs != (given if given in TREEBANKS else None):
        suited = ", ".join(name for name, entry in CATALOGUE.items() if entry.parses == given)
        fault = f"needs `format: {needs}`" if needs else "is not a parser"
        raise SpaceFault(_where(space, "model"), f"{model} {fault}. " + (f"Use {suited}." if suited else "Remove it."))


def check_trial(space: Space, params: dict[str, Any]) -> None:
    """Raises SpaceFault."""
    task, preprocess = space.task, params["preprocess"]

    def refuse(name: str, message: str) -> None:
        raise SpaceFault(_where(space, name), message)

    if params.get("window") and (params["window_step"] or 0) > params["window"]:
        refuse(
            "window_step",
            f"A step of {params['window_step']} would skip words between windows of {params['window']}. "
            "Make it no larger than `window`.",
        )
    if preprocess == "given" and task.format not in WITH_TOKENS:
        if params.get("trees") == "given":
            refuse("trees", f"The format {task.format} gives no trees. Use dependency, balanced or left-branching.")
        refuse("preprocess", f"The format {task.format} gives no tokens of its own. Use plain.")
    if params.get("trees") == "given" and preprocess != "given":
        refuse("preprocess", f"Given trees have their own tokens. Remove `{preprocess}`, or set `trees: dependency`.")
    if task.format in TREEBANKS and preprocess != "given":
        refuse("preprocess", f"A treebank has its own tokens. Remove `{preprocess}`.")
    if task.entities and preprocess != "plain":
        refuse("preprocess", f"`{preprocess}` could drop an entity's words. Use plain.")
    whole_texts = [name for name in view_names(params) if space.embeddings[name].text_kind]
    if whole_texts and task.format in TREEBANKS:
        refuse("views", f"{whole_texts[0]} has no vectors of words, which a parser needs. Remove it.")
    if whole_texts and params.get("phrases"):
        refuse(
            "views", f"{whole_texts[0]} has a vector for each sentence and none for its phrases. Set `phrases: false`."
        )
