"""The folder of an exported model."""

import json
import tempfile
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import safetensors.torch
import torch

from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.formats import FORMATS, readers_of
from compalign_ray.corpora.tokens.encoding import fold_case
from compalign_ray.errors import InputError, StoreError
from compalign_ray.inference.description import check_description
from compalign_ray.inference.encoders import FrozenEncoders, TunedEncoders, untrained
from compalign_ray.inference.held_files import HeldFiles, write_contents
from compalign_ray.inference.manifest import (
    DESCRIPTION,
    FILES,
    MEMBERS,
    STAGED_IN,
    SUBWORDS,
    TEXT_VIEWS,
    VECTORS,
    WEIGHTS,
    WORDS,
    check_format,
    decode_description,
)
from compalign_ray.inference.own_code import recipe_of
from compalign_ray.inference.placing import open_destination, place
from compalign_ray.inference.rereading import read_unchanged
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.base import Model
from compalign_ray.models.own.parts import without_own_noise
from compalign_ray.models.settings import Params
from compalign_ray.models.shards import Shards
from compalign_ray.models.views import FrozenView, SubwordView, Views
from compalign_ray.progress import SILENT, Reporter
from compalign_ray.store.location import open_files
from compalign_ray.tasks.examples import Examples, RawTexts
from compalign_ray.tasks.kinds import KINDS
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.setup import Encoders, build_model
from compalign_ray.vectors.subwords import Subwords
from compalign_ray.vectors.text_views import load_text_view

T = TypeVar("T")
PRECISIONS = {"exact": torch.float32, "half": torch.float16}
"""The study's words keep their vectors to the bit, so that its scores repeat. Further words take half the room."""


class ExportedModel:
    """A model that `export` wrote to a folder or to S3. Its files are checked against their checksums.

    Once it is loaded, it needs nothing more from that place. It pickles as its files, and is loaded from them again.
    """

    _PICKLED: tuple[str, ...] = ("location",)
    """The attributes that a pickle holds beside the files."""

    def __init__(self, folder: str | Path, reporter: Reporter = SILENT) -> None:
        self.location = str(folder)
        load_whole(folder, lambda: self._open(str(folder), reporter))

    def save(self, folder: str | Path, format: str = "torch") -> None:
        """Write the model to a folder or to S3, as `export` does. `api.load_model` and `predict` read it.

        Args:
            folder: The folder or the s3:// address for the model. It must be new, empty or an earlier export.
            format: "torch", or the format in which the model was exported. All its files are written in either case.

        Example:
            >>> api.load_model("review-model").save("copy")
            >>> api.load_model("copy").labels
            ['negative', 'positive']
        """
        check_format(format)
        graphs = self.description.get("onnx")
        exported_as = "torch" if not graphs else "onnx" if graphs["int8_dev_score"] is None else "onnx-int8"
        if format not in ("torch", exported_as):
            raise InputError(
                f"{self.location} was exported as {exported_as}, and new graphs have to be checked on the study's dev "
                f"rows, which an export does not hold. Use `api.export(STUDY, {str(folder)!r}, format={format!r})`."
            )
        place(self.files, open_destination(str(folder)), SILENT)

    def __getstate__(self) -> dict[str, Any]:
        return {"contents": self.files.contents(), "attributes": {name: getattr(self, name) for name in self._PICKLED}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state["attributes"])
        with tempfile.TemporaryDirectory(prefix="compalign-model-") as scratch:
            write_contents(Path(scratch), state["contents"])
            self._open(scratch, SILENT)

    def _open(self, location: str, reporter: Reporter) -> None:
        self.description = read_description(location)
        try:
            self.root = Path(location).expanduser()
            content = _local_content(location, self.description, reporter)
            self.files = HeldFiles(content, self.description)
            self._load(content)
        except (OSError, ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise _damaged(self.location, str(error)) from None
        except (LookupError, TypeError, AttributeError) as error:
            raise _damaged(self.location, f"{DESCRIPTION} lacks a key or has a wrong value: {error}") from None

    def _load(self, folder: Path) -> None:
        if MEMBERS in self.description:
            raise InputError(
                f"{self.location} holds an ensemble. Use it with `predict` or `api.load_model`, or export one of its "
                "members with --cell."
            )
        self.labels: list[str] = self.description["labels"]
        self.params = self.description["params"]
        with reading(WORDS):
            words = json.loads((folder / WORDS).read_bytes())
            self.ids = {word: number for number, word in enumerate(words)}
            self.unknown = len(words)
            words.append("\0 unknown")  # no token is like it, and every view gives it zeros
            folded = fold_case(words)
        self.shape = Shape.load(self.description["shape"], folded)
        self.unicode_form = _shared_form(words[: self.shape.train_words])
        with reading(VECTORS):
            stored = safetensors.torch.load((folder / VECTORS).read_bytes())
            matrices = {name: _matrix(stored, name, len(words)) for name in self.shape.median_norms}
            self.ids_with_vectors = [ids.numpy() for name, ids in stored.items() if name.endswith("/ids")]
            """For each stored table of vectors, the words that it has."""
        self.kind = KINDS[self.shape.kind]
        self.recipe = recipe_of(self.description, self.root)
        kinds = self.description["text_views"]
        with reading(TEXT_VIEWS):
            self.text_views = {name: load_text_view(kind, folder / TEXT_VIEWS / name) for name, kind in kinds.items()}
        self.frozen = FrozenEncoders(folder, self.description["encoder_views"])
        self.tuned = TunedEncoders(folder, self.description["tuned_views"])
        with reading(WEIGHTS):
            weights = safetensors.torch.load((folder / WEIGHTS).read_bytes())
        self.network = trained_network(self.params, self.shape, matrices, weights, untrained(self.tuned.views))
        with reading(SUBWORDS):
            names = self.description["subword_views"]
            self.subwords = {name: Subwords.load(folder / SUBWORDS / f"{name}.npz") for name in names}
        self._let_views_take_subwords()

    def _let_views_take_subwords(self) -> None:
        names = [name for name in self.recipe.frozen_views if name not in self.shape.text_widths]
        for views in [module for module in self.network.modules() if isinstance(module, Views)]:
            for number, name in enumerate(names):
                if name in self.subwords:
                    views.tables[number] = SubwordView(name, cast(FrozenView, views.tables[number]))

    def with_inputs(self, examples: Examples, texts: list[str], tokens: list[list[str]]) -> Examples:
        """Add to some texts' tokens all else that the model reads."""
        vectors = {name: view.embed(texts, tokens, SILENT) for name, view in self.text_views.items()}
        raw = RawTexts.of(texts) if self.recipe.entry.inputs.raw_text else None
        examples = self.frozen.add_to(replace(examples, text_views=vectors, raw=raw), texts, tokens)
        unseen = {name: subwords.of_tokens(tokens, self.ids) for name, subwords in self.subwords.items()}
        brought = {name: Shards([vectors]) for name, vectors in unseen.items() if vectors.any()}
        return self.tuned.add_to(replace(examples, token_views=examples.token_views | brought), texts, tokens)

    def normalised(self, text: str) -> str:
        """Put a text in the form of Unicode that the model was trained on."""
        return unicodedata.normalize(self.unicode_form, text) if self.unicode_form else text

    def word_id(self, word: str) -> int:
        return self.ids.get(word, self.ids.get(word.lower(), self.unknown))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Name the file in any fault of its content that no checksum has found."""
    try:
        yield
    except (OSError, ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise ValueError(f"{name}: {error}") from None


def _shared_form(words: list[str]) -> Literal["NFC", "NFD"] | None:
    """Return the form of Unicode that all the words have, composed or else decomposed, if there is one."""
    text = " ".join(words)
    if unicodedata.is_normalized("NFC", text):
        return "NFC"
    return "NFD" if unicodedata.is_normalized("NFD", text) else None


def _matrix(stored: dict[str, torch.Tensor], view: str, words: int) -> torch.Tensor:
    matrix = torch.zeros(words, stored[f"{view}/exact"].shape[1])
    for precision in PRECISIONS:
        matrix[stored[f"{view}/{precision}/ids"].long()] = stored[f"{view}/{precision}"].float()
    return matrix


def format_of(description: dict[str, Any]) -> Format:
    """Return the format of the corpus that a model was trained on. Of those that share a name, its kind says which."""
    name, kind = description["format"], description["shape"].get("kind")
    return next((it for target, it in readers_of(name).items() if it.kinds[target].name == kind), FORMATS[name])


def trained_network(
    params: Params,
    shape: Shape,
    matrices: dict[str, torch.Tensor],
    weights: dict[str, torch.Tensor],
    encoders: Encoders,
) -> Model:
    """Build the model that `params` name, with its trained weights, ready to predict."""
    network = build_model(without_own_noise(params), shape, matrices, encoders=encoders).eval()
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        misfit = str(error).splitlines()[-1].strip(" \t.")
        raise InputError(
            f"The trained weights do not fit the code that {params['model']} has now ({misfit[:200]}). "
            "Put back the code that trained them, or run the study again."
        ) from None
    return network


def load_whole(folder: str | Path, load: Callable[[], T]) -> T:
    """Return what `load` makes of the model in `folder`, and start again if an export replaces that meanwhile."""
    return read_unchanged(lambda: _description_bytes(folder), load)


def _local_content(location: str, description: dict[str, Any], reporter: Reporter) -> Path:
    """Return the folder on this machine that holds the model's files."""
    if staging := description.get(STAGED_IN):
        location = f"{location.rstrip('/')}/{staging}"
    # The description's version keeps a copy that was made during a replacement from being used again.
    return fetch(location, reporter, only={DESCRIPTION, *description[FILES]})


def _description_bytes(folder: str | Path) -> bytes:
    try:
        data = open_files(str(folder)).read(DESCRIPTION)
    except StoreError as error:
        raise InputError(str(error)) from None
    if data is None:
        raise InputError(f"{folder} holds no {DESCRIPTION}. Give a folder that `compalign-search export` wrote.")
    return data


def read_description(folder: str | Path) -> dict[str, Any]:
    """Read what an export in a folder or on S3 says about itself."""
    try:
        description = decode_description(_description_bytes(folder), open_files(str(folder)))
        check_description(description)
    except (ValueError, RecursionError) as error:
        raise _damaged(folder, f"{DESCRIPTION}: {error}") from None
    return description


def _damaged(folder: str | Path, cause: str) -> InputError:
    return InputError(f"The model in {folder} cannot be loaded ({cause}). Export or copy it again.")
