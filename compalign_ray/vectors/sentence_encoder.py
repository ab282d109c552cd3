"""A view of whole texts from a model that sentence-transformers runs by itself."""

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from compalign_ray.encoders.loading import explained, utf8_path
from compalign_ray.progress import Reporter
from compalign_ray.training import cards

_CHUNK = 512


class SentenceEncoder:
    """A frozen `SentenceTransformer`, by its name on the hub or its folder. No code that comes with it is run."""

    identity: str
    """What trial ids know the model by. A study gives it one, and an exported model needs none."""

    def __init__(self, source: str, revision: str | None = None, *, may_use_card: bool = True) -> None:
        from sentence_transformers import SentenceTransformer
        from transformers.utils import logging

        logging.disable_progress_bar()
        logging.set_verbosity_error()
        device = str(cards.local_device()) if may_use_card else "cpu"
        folder = Path(source).expanduser()
        local = folder.is_dir()
        with explained("modules", source, local=local), utf8_path(folder) if local else nullcontext(source) as name:
            self.network: Any = SentenceTransformer(name, revision=revision, device=device, trust_remote_code=False)
        tokenizer: Any = getattr(self.network[0], "tokenizer", None)
        if getattr(tokenizer, "pad_token", "") is None:  # padding on the right is masked, so any piece will do
            tokenizer.pad_token = tokenizer.eos_token or tokenizer.convert_ids_to_tokens(0)
            tokenizer.padding_side = "right"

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
