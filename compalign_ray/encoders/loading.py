"""Every call that loads something with transformers or torch, both of which take seconds to import.

No code that comes with an encoder is run, and a pickle may hold nothing but tensors.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from compalign_ray.encoders.layout import EXAMPLE, NeedsSentenceTransformers, needed_files, needs_its_code
from compalign_ray.errors import InputError

_LOCAL_AND_SAFE = {"local_files_only": True, "trust_remote_code": False}
_LONGEST_CAUSE = 200


def _transformers() -> Any:
    import transformers

    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    return transformers


@contextmanager
def within_memory(source: str) -> Iterator[None]:
    """Turn a lack of memory, on the processor or on a GPU, into one line."""
    try:
        yield
    except (MemoryError, OSError, RuntimeError) as error:
        if isinstance(error, MemoryError) or "out of memory" in str(error) or "allocate memory" in str(error):
            raise InputError(
                f"The encoder {source} does not fit in the memory that is free. Choose a smaller one, such as "
                f"{EXAMPLE}, or set `precision: bfloat16`."
            ) from None
        raise


@contextmanager
def explained(part: str, source: str, *, local: bool = True) -> Iterator[None]:
    """Turn a failure to load a part of an encoder into one line.

    It quotes the start of the library's message only for a `local` folder, since the hub's errors may hold a token.
    """
    try:
        with within_memory(source):
            yield
    except InputError:
        raise
    except Exception as error:  # each kind of model and of file has errors of its own
        if "trust_remote_code" in str(error):
            raise needs_its_code(source) from None
        words = " ".join(re.sub(r"[^\s'\"`]*compalign-link-\w+/link/?", "", str(error)).split())
        quoted = ": " + words.partition(". ")[0].removesuffix(".")[:_LONGEST_CAUSE] if local else ""
        if isinstance(error, ImportError):
            fix = "Install the package that it needs"
        else:
            fix = "Download it again, upgrade transformers if the model is new"
        raise InputError(
            f"Cannot load the {part} of the encoder {source} ({type(error).__name__}{quoted}). {fix}, or choose one "
            f"such as {EXAMPLE}."
        ) from None


@contextmanager
def utf8_path(path: Path) -> Iterator[str]:
    """Yield a link to a file or a folder. Hugging Face's libraries take only paths that are UTF-8, as not all are."""
    with tempfile.TemporaryDirectory(prefix="compalign-link-") as scratch:
        link = Path(scratch, "link")
        link.symlink_to(path.absolute())
        yield str(link)


def load_tokenizer(folder: Path, source: str) -> Any:
    """Return the model's tokenizer from transformers. It is a fast one, which tells where in a text each piece is."""
    with explained("tokenizer", source), utf8_path(folder) as link:
        tokenizer = _transformers().AutoTokenizer.from_pretrained(link, **_LOCAL_AND_SAFE)
    # Where the vocabulary is missing, transformers makes one of the special tokens alone.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(
            f"The tokenizer of the encoder {source} has no vocabulary. Add its tokenizer.json, or choose one such as "
            f"{EXAMPLE}."
        )
    if not getattr(tokenizer, "is_fast", False):
        raise NeedsSentenceTransformers.because(source, "has no fast tokenizer to match its pieces to words")
    return tokenizer


def load_config(folder: Path, source: str) -> Any:
    with explained("settings", source), utf8_path(folder) as link:
        return _transformers().AutoConfig.from_pretrained(link, **_LOCAL_AND_SAFE)


def has_encoder_class(config: Any) -> bool:
    """Say whether transformers has a class for the model's text encoder alone, as it has for T5."""
    return type(config) in _transformers().MODEL_FOR_TEXT_ENCODING_MAPPING


def load_transformer(folder: Path, source: str, precision: str, weights: bool) -> Any:
    """Return the part of the model that turns pieces into states, with no unused or repeated parameter."""
    from torch import nn

    transformers = _transformers()
    config = load_config(folder, source)
    config.use_cache = False
    if config.model_type == "fnet":  # torch has no Fourier transform in bfloat16
        precision = "float32"
    builder = transformers.AutoModelForTextEncoding if has_encoder_class(config) else transformers.AutoModel
    with explained("network", source), utf8_path(folder) as link:
        if weights:
            model, report = builder.from_pretrained(
                link, config=config, dtype=precision, weights_only=True, output_loading_info=True, **_LOCAL_AND_SAFE
            )
            _check_nothing_is_missing(model, report["missing_keys"], source)
        else:
            model = builder.from_config(config, dtype=precision, trust_remote_code=False)
    if hasattr(model, "shared"):  # T5 and BART share their embeddings with a decoder
        return model.encoder
    if getattr(model, "pooler", None) is not None:
        model.pooler = nn.Identity()  # SqueezeBERT calls its pooler without a look at whether it has one
    return model


def _check_nothing_is_missing(model: Any, missing_keys: Iterable[str], source: str) -> None:
    """Refuse a model if transformers has drawn at random any weight that its states depend on."""
    unused = ("pooler.", "decoder.") if hasattr(model, "shared") else ("pooler.",)
    missing = sorted(key for key in missing_keys if not key.startswith(unused))
    if missing and getattr(model.config, "auto_map", None):
        raise needs_its_code(source)
    if missing:
        raise InputError(
            f"The weights of the encoder {source} lack {missing[0]}, so they do not match its config.json. Download or "
            "save it again."
        )


def read_weights(folder: Path) -> dict[str, Any]:
    """Return the tensors of the module that is kept in `folder`."""
    import torch
    from safetensors.torch import load

    tensors: dict[str, Any] = {}
    with explained("weights", str(folder)):
        for name in needed_files(path.name for path in folder.iterdir()):
            if name.endswith(".safetensors"):
                tensors |= load((folder / name).read_bytes())
            elif name.endswith(".bin"):
                tensors |= torch.load(folder / name, map_location="cpu", weights_only=True)
    return tensors
