"""Every call that loads something with transformers or torch, both of which take seconds to import.

No code that comes with an encoder is run, and a pickle may hold nothing but tensors.
"""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from compalign_ray.encoders.layout import EXAMPLE, needed_files
from compalign_ray.errors import InputError

_LOCAL_AND_SAFE = {"local_files_only": True, "trust_remote_code": False}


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
def explained(part: str, source: str) -> Iterator[None]:
    """Turn a failure to load a part of an encoder into one line."""
    try:
        with within_memory(source):
            yield
    except InputError:
        raise
    except Exception as error:  # each kind of model and of file has errors of its own
        raise InputError(
            f"Cannot load the {part} of the encoder {source} ({type(error).__name__}). Download it again, upgrade "
            f"transformers if the model is new, or choose one such as {EXAMPLE}."
        ) from None


@contextmanager
def utf8_path(path: Path) -> Iterator[str]:
    """Yield a link to a file or a folder. Hugging Face's libraries take only paths that are UTF-8, as not all are."""
    with tempfile.TemporaryDirectory(prefix="compalign-link-") as scratch:
        link = Path(scratch, "link")
        link.symlink_to(path.absolute())
        yield str(link)


def load_tokenizer(folder: Path, source: str) -> Any:
    """Return the `tokenizers.Tokenizer` that transformers uses for the model, set neither to pad nor to cut."""
    with explained("tokenizer", source), utf8_path(folder) as link:
        tokenizer = _transformers().AutoTokenizer.from_pretrained(link, **_LOCAL_AND_SAFE)
    # Where the vocabulary is missing, transformers makes one of the special tokens alone.
    if not getattr(tokenizer, "is_fast", False) or len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise InputError(
            f"The encoder {source} has no fast tokenizer, which is needed to match its pieces to words. Add its "
            f"tokenizer.json, or choose one such as {EXAMPLE}."
        )
    backend = tokenizer.backend_tokenizer
    backend.no_padding()
    backend.no_truncation()
    return backend


def load_transformer(folder: Path, source: str, precision: str, weights: bool) -> Any:
    """Return the part of the model that turns pieces into states, with no unused or repeated parameter."""
    transformers = _transformers()
    with explained("network", source), utf8_path(folder) as link:
        config = transformers.AutoConfig.from_pretrained(link, **_LOCAL_AND_SAFE)
        config.use_cache = False
        builder = transformers.AutoModel
        if type(config) in transformers.MODEL_FOR_TEXT_ENCODING_MAPPING:  # which leaves out T5's decoder
            builder = transformers.AutoModelForTextEncoding
        if weights:
            model, report = builder.from_pretrained(
                link, config=config, dtype=precision, weights_only=True, output_loading_info=True, **_LOCAL_AND_SAFE
            )
            missing = sorted(key for key in report["missing_keys"] if not key.startswith(("pooler.", "decoder.")))
            if missing:
                raise InputError(
                    f"The weights of the encoder {source} lack {missing[0]}, so they do not match its config.json. "
                    "Download or save it again."
                )
        else:
            model = builder.from_config(config, dtype=precision, trust_remote_code=False)
    if hasattr(model, "shared"):  # T5 and BART share their embeddings with a decoder
        return model.encoder
    if hasattr(model, "pooler"):
        model.pooler = None
    return model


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
