"""Optuna's tree-structured Parzen estimator (Bergstra et al. 2011). It keeps no state: each call tells it all anew."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from compalign_ray.space.sampling import Distribution

STARTUP_TRIALS = 8
"""A cell follows the Sobol sequence until this many of its trials have ended."""
_DIVERGED = -1e9


@dataclass(frozen=True)
class Observation:
    params: Mapping[str, Any]
    ended: bool
    score: float | None
    """The best dev score, or None if the trial has none."""


def propose(seed: int, ranges: Mapping[str, Distribution], trials: Sequence[Observation]) -> dict[str, Any]:
    """Return the values to try next. Optuna works on quantiles, so it needs to know nothing of the scales."""
    if not ranges or sum(trial.ended for trial in trials) < STARTUP_TRIALS:
        return {}
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    space: dict[str, optuna.distributions.BaseDistribution] = {}
    for name, distribution in ranges.items():
        if distribution.kind == "choice":
            space[name] = optuna.distributions.CategoricalDistribution(
                [distribution.quantile(value) for value in distribution.values]
            )
        else:
            space[name] = optuna.distributions.FloatDistribution(0, 1)

    with warnings.catch_warnings(action="ignore"):
        # A trial that is still running counts as a bad one, so that trials side by side do not crowd one spot.
        sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in trials:
            known = [
                name
                for name, distribution in ranges.items()
                if name in trial.params and distribution.holds(trial.params[name])
            ]
            score = _DIVERGED if trial.score is None else trial.score
            study.add_trial(
                optuna.trial.create_trial(
                    state=optuna.trial.TrialState.COMPLETE if trial.ended else optuna.trial.TrialState.RUNNING,
                    value=score if trial.ended else None,
                    params={name: ranges[name].quantile(trial.params[name]) for name in known},
                    distributions={name: space[name] for name in known},
                )
            )
        quantiles = study.ask(space).params
    return {name: ranges[name].at(quantile) for name, quantile in quantiles.items()}
