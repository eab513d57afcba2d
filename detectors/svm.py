"""The one-class support vector machine of Schölkopf et al. (2001), with an RBF kernel."""

from functools import partial

import numpy as np
lazy from sklearn.svm import OneClassSVM as Exact  # scoring does without it

from detectors.base import Floats, State
from detectors.trained import Job, Labels, Trained, in_blocks, require_positive, some


def _solve(rows: Floats, nu: float, gamma: float) -> tuple[Floats, Floats]:
    """The support vectors, and weights that put the boundary where the kernels sum to 1."""

    solved = Exact(nu=nu, gamma=gamma).fit(rows)
    return solved.support_vectors_, solved.dual_coef_[0] / solved.offset_[0]


class OneClassSVM(Trained):
    """Scores above 0 are outside the boundary, which leaves out the share `nu` of the training rows.

    The exact solution costs the square of the rows and changes little after a few thousand, so each shard solves
    for a random `sample` of them. Without a `gamma`, the kernel's width follows the variance of the rows.
    """

    def __init__(self, nu: float = 0.05, gamma: float | None = None, sample: int = 8192, seed: int = 0) -> None:
        require_positive(nu=nu, gamma=1 if gamma is None else gamma, sample=sample)
        if nu >= 1:
            raise ValueError(f"nu must be below 1, not {nu}")
        self.nu, self.gamma, self.sample, self.seed = nu, gamma, sample, seed

    def _train(self, rows: Floats, labels: Labels, job: Job) -> None:
        self._gamma = self.gamma or 1 / (float(rows.var()) * self.width or 1)
        chosen = some(rows, self.sample * job.shards, self.seed)
        shards = [chosen[start :: job.shards] for start in range(min(job.shards, len(chosen)))]
        vectors, weights = zip(*job.map(partial(_solve, nu=self.nu, gamma=self._gamma), shards), strict=True)
        self._vectors, self._weights = np.concatenate(vectors), np.concatenate(weights) / len(shards)

    def _score(self, rows: Floats) -> Floats:
        """Minus the log of the kernels' sum: in the order of the decision function, but it never levels off."""
        lengths = np.square(self._vectors).sum(1)

        def score(block: Floats) -> Floats:
            distance = self._gamma * (np.square(block).sum(1)[:, None] - 2 * block @ self._vectors.T + lengths)
            least = distance.min(1)
            scores: Floats = least - np.log((np.exp(least[:, None] - distance) * self._weights).sum(1))
            return scores

        return in_blocks(score, rows)

    def _state(self) -> State:
        return {"vectors": self._vectors, "weights": self._weights, "gamma": np.array([self._gamma])}

    def _restore(self, state: State) -> None:
        self._vectors, self._weights, self._gamma = state["vectors"], state["weights"], float(state["gamma"][0])
