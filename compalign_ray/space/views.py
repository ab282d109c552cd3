"""Which of a space's views each model reads."""

from compalign_ray.models.finding import find_model
from compalign_ray.models.inputs import DOC2VEC, ENCODER, WORDS, Inputs
from compalign_ray.section import SpaceFault
from compalign_ray.space.schema import Space
from compalign_ray.space.view_spec import ViewSpec

_OWN_DOC2VEC = "doc2vec"
NEEDS = {
    WORDS: "a view of words",
    ENCODER: "an encoder, as in `M: {encoder: sentence-transformers/all-MiniLM-L6-v2}`",
    DOC2VEC: "a view with `train: doc2vec`",
}
"""How a message asks for each kind of view."""


def with_own_views(space: Space, models: list[str]) -> Space:
    """Paragraph vectors need no file, so a space that names the model and no such view is given one."""
    wanted = any(find_model(model).inputs.views == (DOC2VEC,) for model in models)
    if not wanted or any(view.kind == DOC2VEC for view in space.embeddings.values()):
        return space
    if _OWN_DOC2VEC in space.embeddings:
        raise SpaceFault(("embeddings", _OWN_DOC2VEC), "paragraph-vector needs this name. Rename the view.")
    view = ViewSpec(train="doc2vec", dim=300, epochs=20)
    return space.model_copy(update={"embeddings": space.embeddings | {_OWN_DOC2VEC: view}})


def only_choice(space: Space, inputs: Inputs) -> str | None:
    """Return the view that a model of whole texts reads whatever the grid says, if the space has just one for it."""
    suited = _suited(space, inputs, list(space.embeddings))
    return suited[0] if inputs.whole_texts and len(suited) == 1 else None


def views_read(space: Space, inputs: Inputs, named: str | None) -> str | None:
    """Return those of the `named` views that a model reads, or None if it can do nothing with them."""
    if only := only_choice(space, inputs):
        return only
    kinds = {name: view.kind for name, view in space.embeddings.items()}
    if named:
        names = named.split("+")
    else:  # paragraph vectors are read beside words only where the space says so
        names = [name for name, kind in kinds.items() if kind != DOC2VEC or kind in inputs.views]
    if not any(kinds[name] in inputs.views for name in names):
        return None
    return "+".join(_suited(space, inputs, names) if inputs.whole_texts else names)


def _suited(space: Space, inputs: Inputs, names: list[str]) -> list[str]:
    """Keep the views of the kinds that a model reads. To fine-tune, each encoder is named once, by its first view."""
    kinds = (*inputs.views, *inputs.beside)
    names = [name for name in names if space.embeddings[name].kind in kinds]
    if not inputs.fine_tunes:
        return names
    first: dict[tuple[object, ...], str] = {}
    for name, view in space.embeddings.items():
        if view.kind in kinds:
            first.setdefault(_reading(view), name)
    return list(dict.fromkeys(first[_reading(space.embeddings[name])] for name in names))


def _reading(view: ViewSpec) -> tuple[object, ...]:
    """Return all that fine-tuning takes from a view."""
    return view.encoder_name, view.revision, view.prefix, view.max_length, view.keep_end
