"""Score a confirm trial on the test split, and measure what its model costs."""

import math
import time

import safetensors.numpy
import torch

from compalign_ray.preparation.variant import CPU
from compalign_ray.search.memory import size_key
from compalign_ray.search.trial_context import TrialContext
from compalign_ray.store.records import TestRecord, Trial
from compalign_ray.store.trial_files import DEV, OUT_OF_FOLD
from compalign_ray.training.learner import Learner

TIMED_SECONDS = 0.5
"""A model that trained on a GPU is timed on the CPU for about this long."""


def score_test_split(learner: Learner, trial: Trial, context: TrialContext, file_name: str) -> tuple[TestRecord, bytes]:
    """Return the record, and the content of the file of per-example results that it names."""
    dev = learner.evaluate("dev")  # first, so that loading the kernels is not timed
    start = time.process_time()
    test = learner.evaluate("test")
    examples = learner.task.count("test")
    ms = 1000 * (time.process_time() - start) / examples
    if learner.task.device != CPU:
        # Cells are compared by this time, so it is a CPU's for all of them, wherever they trained.
        key = size_key(trial.params)
        if key not in context.cpu_ms:
            on_cpu = context.build(trial, CPU)
            on_cpu.restore(learner.dump())
            context.cpu_ms[key] = 1000 * estimate_scoring_seconds(on_cpu) / examples
        ms = context.cpu_ms[key]
    size = sum(tensor.nbytes for tensor in learner.model.state_dict().values())
    arrays = {**test.examples, **{f"picture/{name}": array for name, array in learner.diagnostics().items()}}
    arrays |= {DEV + name: array for name, array in dev.examples.items()}
    arrays |= {OUT_OF_FOLD + name: array for name, array in learner.out_of_fold().items()}
    record = TestRecord(test.score, test.loss if math.isfinite(test.loss) else None, file_name, dict(test.beside))
    input_costs = context.input_costs[trial.params["preprocess"]].for_trial(trial.params)
    return record.costing({f"model {trial.repeats}": [size, ms], **input_costs}), safetensors.numpy.save(arrays)


@torch.no_grad()
def estimate_scoring_seconds(learner: Learner) -> float:
    """Estimate the CPU time of scoring the test split from its first few batches, which are made small for this."""
    for parts in (2, 8, 32):
        learner.divide(parts)  # which changes nothing once a training batch would have too many parts
    learner.model.eval()
    learner.model.predict(next(iter(learner.task.batches("test", None))))  # which loads the kernels
    start = time.process_time()
    timed_seconds, timed_tokens, tokens = 0.0, 0, 0
    for batch in learner.task.batches("test", None):
        tokens += len(batch.texts.index)
        if timed_seconds < TIMED_SECONDS:
            learner.model.predict(batch)
            timed_seconds, timed_tokens = time.process_time() - start, tokens
    return timed_seconds * tokens / timed_tokens
