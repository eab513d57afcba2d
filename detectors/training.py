"""The one training loop, and what the detectors that use it share."""

import abc
import copy
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from detectors.base import Floats, State
from detectors.kernels.autoencoder import one_thread
from detectors.trained import Job, Labels, Trained, distinct, in_blocks, some

BATCH = 256
ROUNDS = 10  # how often the shards' weights are averaged
SETTLING_ROWS = 32_768


class Network(nn.Module):
    """`forward` gives what the detector makes its score from."""

    rate = 0.01  # Adam's, until half way; it then falls evenly to zero
    balance = 0.5  # how batches are drawn: at 0 every row is as likely, and at 1 every class

    def loss(self, rows: Tensor, labels: Tensor) -> Tensor:
        raise NotImplementedError

    def settle(self, normal: Tensor) -> None:
        """Measure whatever scoring needs, once the weights are final."""


def layers(*widths: int, activation: type[nn.Module] = nn.Tanh) -> nn.Sequential:
    """Fully connected, with nothing after the last."""
    return nn.Sequential(*[each for pair in pairwise(widths) for each in (nn.Linear(*pair), activation())][:-1])


def draw(mean: Tensor, log_variance: Tensor) -> tuple[Tensor, Tensor]:
    """A variational code, and its mean Kullback-Leibler divergence from the standard normal."""
    divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(-1).mean() / 2
    return mean + torch.randn_like(mean) * (log_variance / 2).exp(), divergence


class Stint(NamedTuple):
    """Some steps of training, with all that another process needs to take them."""

    network: Network
    rows: NDArray[np.float32]
    labels: Labels
    batches: NDArray[np.int64]  # steps by positions in `rows`
    rates: Floats
    seed: int


def descend(stint: Stint, report: Callable[[float, float], None] | None = None) -> tuple[dict[str, Tensor], float]:
    """The weights after the stint, and the last loss."""
    network, rows, labels = copy.deepcopy(stint.network).train(), torch.tensor(stint.rows), torch.tensor(stint.labels)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(stint.seed)
        for step, (batch, rate) in enumerate(zip(torch.tensor(stint.batches), stint.rates.tolist(), strict=True), 1):
            optimiser.param_groups[0]["lr"] = rate
            optimiser.zero_grad()
            loss = network.loss(rows[batch], labels[batch])
            loss.backward()
            if not loss.isfinite():
                raise ValueError("training diverged: scale the features to about 1")
            optimiser.step()
            if report:
                report(step / len(stint.rates), loss.item())
    return network.state_dict(), loss.item()


def train(network: Network, rows: NDArray[np.float32], labels: Labels, steps: int, seed: int, job: Job) -> None:
    """Take `steps` batches in all. Each shard takes its share of them, and their weights are averaged in rounds."""
    rng = np.random.default_rng(seed)
    chance = (1 / np.bincount(labels)[labels]) ** network.balance

    def batches(shard: NDArray[np.int64], count: int) -> NDArray[np.int64]:
        return rng.choice(shard, (count, BATCH), p=chance[shard] / chance[shard].sum())

    shards = np.array_split(rng.permutation(len(rows)), min(job.shards, len(rows)))
    rates = network.rate * np.linspace(2, 0, -(-steps // len(shards)), endpoint=False).clip(max=1)
    if len(shards) == 1:
        weights, _ = descend(Stint(network, rows, labels, batches(shards[0], steps), rates, seed), job.report)
        network.load_state_dict(weights)
        return
    rounds = np.array_split(rates, min(ROUNDS, len(rates)))
    for number, part in enumerate(rounds, 1):
        stints = []
        for shard in shards:
            used, order = np.unique(batches(shard, len(part)), return_inverse=True)
            stints.append(Stint(network, rows[used], labels[used], order, part, int(rng.integers(2**31))))
        states, losses = zip(*job.map(descend, stints), strict=True)
        network.load_state_dict({name: torch.stack([each[name] for each in states]).mean(0) for name in states[0]})
        job.report(number / len(rounds), float(np.mean(losses)))


class Neural(Trained):
    """A trained detector around one network."""

    steps: int
    seed: int
    _classes = 1

    @abc.abstractmethod
    def _build(self) -> Network: ...

    def _new(self) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.seed)
            self._network = self._build().eval()

    def _train(self, rows: Floats, labels: Labels, job: Job) -> None:
        self._classes = int(labels.max()) + 1
        self._new()
        # Repeats teach nothing, and a flood of them would crowd out the rarer kinds of normal.
        kept = np.concatenate([np.flatnonzero(labels == each)[distinct(rows[labels == each])] for each in set(labels)])
        train(self._network, rows[kept].astype(np.float32), labels[kept], self.steps, self.seed, job)
        with torch.no_grad():
            self._network.settle(
                torch.tensor(rows[some(np.flatnonzero(labels == 0), SETTLING_ROWS, self.seed)]).float()
            )

    def _forward(self, rows: Floats) -> Floats:
        with one_thread(), torch.inference_mode():
            return in_blocks(lambda block: self._network(torch.from_numpy(block.astype(np.float32))).numpy(), rows)

    def _score(self, rows: Floats) -> Floats:
        return self._forward(rows)

    def _state(self) -> State:
        weights: dict[str, Any] = {name: each.numpy() for name, each in self._network.state_dict().items()}
        return weights | {"classes": np.array([self._classes])}

    def _restore(self, state: State) -> None:
        self._classes = int(state["classes"][0])
        self._new()
        self._network.load_state_dict({name: torch.tensor(state[name]) for name in self._network.state_dict()})
