"""The Ray actor that runs one trial after another, an epoch for each of Tune's steps."""

import gc
import os
import socket
import traceback
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray import tune

from compalign_ray.errors import CompalignError, StoreError
from compalign_ray.identity import view_names
from compalign_ray.models.kernels import buffers
from compalign_ray.models.views import share
from compalign_ray.search.attempt import Attempt
from compalign_ray.search.on_ray.runtime import REAL_HOME
from compalign_ray.store.location import PATIENT, is_s3, open_files
from compalign_ray.store.records import History, Trial
from compalign_ray.store.study import Study
from compalign_ray.training.setup import Shape, build_trainer
from compalign_ray.training.trainer import Trainer

OUT_OF_MEMORY_ADVICE = (
    "Lower batch_size or hidden, set a window for long texts, or give each trial more of a node in `resources`."
)


@dataclass(frozen=True)
class Shared:
    """What every trial of a run has in common. A reference costs nothing until it is fetched."""

    out: str
    token: str
    max_epochs: int
    threads: int
    gpu: bool
    shapes: dict[str, Shape]
    splits: dict[tuple[str, str], Any]
    """References, by `preprocess` and split."""
    matrices: dict[tuple[str, str], Any]
    """References, by `preprocess` and view."""


@dataclass(frozen=True, repr=False)
class Job:
    """A trial as Tune's config holds it."""

    trial: Trial
    number: int
    """Its place in the order of handing out."""
    epochs: int
    """How many the scheduler knew of when it handed the trial out."""
    resources: dict[str, float]


@dataclass(frozen=True)
class Step:
    """One of: what is now committed, why this trial failed, or why the whole run has to stop."""

    history: History | None = None
    failure: str | None = None
    fatal: str | None = None


class Worker(tune.Trainable):
    @classmethod
    def default_resource_request(cls, config: dict[str, Any]) -> tune.PlacementGroupFactory:
        return tune.PlacementGroupFactory([config["job"].resources])

    def setup(self, config: dict[str, Any], shared: Shared) -> None:
        if REAL_HOME in os.environ:  # the user's AWS configuration is there
            os.environ["HOME"] = os.environ[REAL_HOME]
        torch.set_num_threads(shared.threads)
        self.shared, self.study = shared, Study(open_files(shared.out, PATIENT))
        self.device = torch.device("cuda" if shared.gpu and torch.cuda.is_available() else "cpu")
        self.matrices: dict[tuple[str, str], torch.Tensor] = {}
        """Kept from trial to trial: on CPU the object store's own memory, on a GPU one copy."""
        self.reset_config(config)

    def reset_config(self, config: dict[str, Any]) -> bool:
        self.trial: Trial = config["job"].trial
        self.reported: int = config["job"].epochs
        self.attempt: Attempt | None = None
        return True

    def step(self) -> dict[str, Any]:
        try:
            step = Step(history=self._advance())
        except StoreError as error:
            step = Step(fatal=f"On node {socket.gethostname()}: {error}")
        except CompalignError as error:
            step = Step(failure=str(error))
        except torch.AcceleratorError:
            raise  # the CUDA context is spoilt for later trials too, so Tune must replace this actor
        except Exception as error:
            step = Step(failure=_explain(error))
        if step.history is None:
            self._free_memory()
        return {
            "step": step,
            "unused_gpu_on": socket.gethostname() if self.shared.gpu and self.device.type == "cpu" else "",
        }

    def _advance(self) -> History:
        if self.attempt is None:
            self._check_store()
            self.attempt = Attempt(self.trial, self.study.trial(self.trial), self.shared.max_epochs, self._build)
            # An attempt that died may have committed an epoch which the scheduler has yet to judge.
            if len(self.attempt.history.epochs) > self.reported:
                return self.attempt.history
        return self.attempt.advance()

    def _check_store(self) -> None:
        if self.study.driver_token() != self.shared.token:
            advice = "Give every node the same S3 endpoint."
            if not is_s3(self.shared.out):
                advice = "On a cluster, use --out s3://… or a folder that every node shares."
            raise StoreError(f"{self.shared.out} is not what the driver sees there. {advice}")
        self.study.join(self.shared.token)

    def _build(self) -> Trainer:
        trial, shared = self.trial, self.shared
        preprocess = trial.params["preprocess"]
        names = [
            name for key, name in shared.splits if key == preprocess and (name != "test" or trial.stage == "confirm")
        ]
        splits = {name: ray.get(shared.splits[preprocess, name]) for name in names}
        keys = [(preprocess, name) for name in view_names(trial.params) if (preprocess, name) in shared.matrices]
        for key in keys:
            if key not in self.matrices:
                self.matrices[key] = share(ray.get(shared.matrices[key]), self.device)
        matrices = {key[1]: self.matrices[key] for key in keys}
        return build_trainer(trial.params, trial.seed, shared.shapes[preprocess], splits, matrices, self.device)

    def _free_memory(self) -> None:
        self.attempt = None
        gc.collect()
        buffers.release()
        torch.cuda.empty_cache()


def _explain(error: Exception) -> str:
    """One line for the user, then the traceback."""
    summary = f"{type(error).__name__}: {next(iter(str(error).splitlines()), '')}"
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
        summary = f"Out of memory. {OUT_OF_MEMORY_ADVICE}"
    return f"{summary}\n\n{traceback.format_exc()}"
