"""Logistic regression whose passes over the data run in torch, on the device that holds the features."""

from typing import Self

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor
from torch.nn import functional

from compalign_ray.training.precision import computing_in


class TorchLogisticRegression:
    """It has the objective, the optimizer and the stopping rule of scikit-learn's `LogisticRegression`.

    So a probe is the same model on a card as on a CPU. The weights stay on the host, where L-BFGS updates them, and
    each fit starts from the last.
    """

    def __init__(self, max_iter: int) -> None:
        self.max_iter = max_iter
        self.c = 1.0
        self.solution: np.ndarray | None = None

    def set_params(self, C: float) -> Self:
        self.c = C
        return self

    def fit(self, features: Tensor, labels: np.ndarray, shares: np.ndarray) -> None:
        present, classes = np.unique(labels, return_inverse=True)
        binary = len(present) == 2
        shape = (1 if binary else len(present), features.shape[1] + 1)
        targets = torch.from_numpy(classes).to(features.device)
        weights = torch.from_numpy(shares / shares.sum()).to(features.device)
        penalty = 1 / (self.c * shares.sum())

        @torch.enable_grad()
        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            # (classes, features + 1), with the biases last
            solution = torch.tensor(flat.reshape(shape), device=features.device, requires_grad=True)
            logits = functional.linear(features, solution[:, :-1].float(), solution[:, -1].float())
            if binary:  # the first class's logit is zero
                logits = functional.pad(logits, (1, 0))
            losses = functional.cross_entropy(logits, targets, reduction="none")
            loss = losses.double() @ weights + penalty / 2 * solution[:, :-1].square().sum()
            return loss.item(), torch.autograd.grad(loss, solution)[0].cpu().numpy().ravel()

        start = np.zeros(shape) if self.solution is None else self.solution
        options = {"maxiter": self.max_iter, "maxls": 50, "gtol": 1e-4, "ftol": 64 * np.finfo(float).eps}
        with computing_in("float32"):  # TF32's rounding would hide the small gains that a line search looks for
            found = minimize(loss_and_gradient, start.ravel(), method="L-BFGS-B", jac=True, options=options)
        self.solution = found.x.reshape(shape)
        self.coef_, self.intercept_ = self.solution[:, :-1], self.solution[:, -1]
