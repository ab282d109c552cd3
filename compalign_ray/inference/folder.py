"""The folder of an exported model."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from compalign_ray.corpora.readers.format import Format
from compalign_ray.corpora.readers.formats import FORMATS
from compalign_ray.corpora.tokens.encoding import fold_case
from compalign_ray.errors import InputError, StoreError
from compalign_ray.inference.encoders import FrozenEncoders, TunedEncoders, untrained
from compalign_ray.inference.manifest import DESCRIPTION, verified_content
from compalign_ray.inputs.fetch import fetch
from compalign_ray.models.base import Model
from compalign_ray.models.finding import allow_own_models
from compalign_ray.models.recipe import Recipe
from compalign_ray.models.settings import Params
from compalign_ray.progress import SILENT
from compalign_ray.store.location import open_files
from compalign_ray.store.trial_files import decode
from compalign_ray.tasks.examples import Examples, RawTexts
from compalign_ray.tasks.kinds import KINDS
from compalign_ray.tasks.shape import Shape
from compalign_ray.training.setup import Encoders, build_model
from compalign_ray.vectors.text_views import load_text_view

WORDS = "words.json"
WEIGHTS = "weights.safetensors"
VECTORS = "vectors.safetensors"
GRAMMAR = "grammar.safetensors"
TEXT_VIEWS = "text-views"
PARSER = "parser"
MEMBERS = "members"
PRECISIONS = {"exact": torch.float32, "half": torch.float16}
"""The study's words keep their vectors to the bit, so that its scores repeat. Further words take half the room."""


class ExportedModel:
    """A model that `export` wrote to a folder or to S3. Its files are checked against their checksums."""

    def __init__(self, folder: str | Path) -> None:
        self.location = str(folder)
        self.description = read_description(folder)
        try:
            self._load(verified_content(fetch(self.location, SILENT), self.description))
        except (OSError, ValueError, KeyError, RuntimeError, safetensors.SafetensorError) as error:
            raise _damaged(folder, error) from None

    def _load(self, folder: Path) -> None:
        if MEMBERS in self.description:
            raise InputError(
                f"{self.location} holds an ensemble. Use it with `predict` or `api.load_model`, or export one of its "
                "members with --cell."
            )
        self.labels: list[str] = self.description["labels"]
        self.params = self.description["params"]
        words = json.loads((folder / WORDS).read_bytes())
        self.ids = {word: number for number, word in enumerate(words)}
        self.unknown = len(words)
        words.append("\0 unknown")  # no token is like it, and every view gives it zeros
        self.shape = Shape.load(self.description["shape"], fold_case(words))
        stored = safetensors.torch.load_file(folder / VECTORS)
        matrices = {}
        for name in self.shape.median_norms:
            matrix = matrices[name] = torch.zeros(len(words), stored[f"{name}/exact"].shape[1])
            for precision in PRECISIONS:
                matrix[stored[f"{name}/{precision}/ids"].long()] = stored[f"{name}/{precision}"].float()
        self.kind = KINDS[self.shape.kind]
        self.recipe = _recipe(self.description)
        kinds = self.description.get("text_views", {})
        self.text_views = {name: load_text_view(kind, folder / TEXT_VIEWS / name) for name, kind in kinds.items()}
        self.frozen = FrozenEncoders(folder, self.description.get("encoder_views", {}))
        self.tuned = TunedEncoders(folder, self.description.get("tuned_views", {}))
        weights = safetensors.torch.load_file(folder / WEIGHTS)
        self.network = trained_network(self.params, self.shape, matrices, weights, untrained(self.tuned.views))

    def with_inputs(self, examples: Examples, texts: list[str], tokens: list[list[str]]) -> Examples:
        """Add to some texts' tokens all else that the model reads."""
        vectors = {name: view.embed(texts, tokens, SILENT) for name, view in self.text_views.items()}
        raw = RawTexts.of(texts) if self.recipe.entry.inputs.raw_text else None
        examples = self.frozen.add_to(replace(examples, text_views=vectors, raw=raw), texts, tokens)
        return self.tuned.add_to(examples, texts)

    def word_id(self, word: str) -> int:
        return self.ids.get(word, self.ids.get(word.lower(), self.unknown))


def format_of(description: dict[str, Any]) -> Format:
    """Return the format of the corpus that a model was trained on."""
    return FORMATS[description["format"]]


def _recipe(description: dict[str, Any]) -> Recipe:
    """A user's own model is imported from where its study found it, or from the current folder."""
    folders = [Path(description["code_folder"])] if description.get("code_folder") else []
    name = description["params"]["model"]
    allow_own_models([name], *folders)
    try:
        return Recipe(description["params"])
    except ValueError as error:
        raise InputError(f"This model needs the code of {name}, in the current folder or installed. {error}") from None


def trained_network(
    params: Params,
    shape: Shape,
    matrices: dict[str, torch.Tensor],
    weights: dict[str, torch.Tensor],
    encoders: Encoders,
) -> Model:
    """Build the model that `params` name, with its trained weights, ready to predict."""
    network = build_model(params, shape, matrices, encoders=encoders).eval()
    try:
        network.load_state_dict(weights)
    except RuntimeError as error:
        misfit = str(error).splitlines()[-1].strip(" \t.")
        raise InputError(
            f"The trained weights do not fit the code that {params['model']} has now ({misfit[:200]}). "
            "Put back the code that trained them, or run the study again."
        ) from None
    return network


def read_description(folder: str | Path) -> dict[str, Any]:
    """Read what an export in a folder or on S3 says about itself."""
    files = open_files(str(folder))
    try:
        data = files.read(DESCRIPTION)
        if data is None:
            raise InputError(f"{folder} holds no {DESCRIPTION}. Give a folder that `compalign-search export` wrote.")
        return decode(data, files.place(DESCRIPTION))
    except StoreError as error:
        raise InputError(str(error)) from None
    except ValueError as error:
        raise _damaged(folder, error) from None


def _damaged(folder: str | Path, error: Exception) -> InputError:
    return InputError(f"The model in {folder} cannot be loaded ({error}). Export or copy it again.")
