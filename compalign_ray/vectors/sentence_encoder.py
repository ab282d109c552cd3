"""A frozen sentence encoder as a text-level view."""

from contextlib import nullcontext
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.encoders.loading import utf8_path
from compalign_ray.errors import InputError
from compalign_ray.identity import digest
from compalign_ray.progress import Reporter

_CHUNK = 512


class SentenceEncoder:
    def __init__(self, source: str) -> None:
        """`source` is a name on the Hugging Face hub, or a folder. No code that comes with a model is run."""
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        try:
            with utf8_path(Path(source)) if Path(source).is_dir() else nullcontext(source) as name:
                self.network: Any = SentenceTransformer(name)
        except Exception as error:  # the hub's client and each kind of model have errors of their own
            raise InputError(
                f"Cannot load the sentence encoder {source} ({type(error).__name__}). Give a model's folder, or "
                "check that this machine is online and that the name is right, as in "
                "sentence-transformers/all-MiniLM-L6-v2."
            ) from None

    @cached_property
    def identity(self) -> str:
        """Of the weights, and of how they are used. A vector's last bits differ between machines, but not its order."""
        weights = (value.cpu().float().numpy() for value in self.network.state_dict().values())
        (probe,) = self.network.encode(["A probe of the Pooling, the prompt and the tokens."], show_progress_bar=False)
        return digest(*weights, self.network.max_seq_length, np.argsort(probe)[-8:].tolist())

    def embed(self, texts: list[str], _sentences: list[list[str]], reporter: Reporter) -> np.ndarray:
        """Texts of like length share a batch, and a repeated one is encoded once."""
        distinct, parts = sorted(dict.fromkeys(texts), key=len), []
        with reporter.stage("Encoding sentences", len(distinct)) as done:
            for start in range(0, len(distinct), _CHUNK):
                parts.append(self.network.encode(distinct[start : start + _CHUNK], show_progress_bar=False))
                done(start + len(parts[-1]))
        rows = {text: row for row, text in enumerate(distinct)}
        return np.concatenate(parts, dtype=np.float32)[[rows[text] for text in texts]]

    def save(self, folder: Path) -> None:
        self.network.save(str(folder), create_model_card=False)
