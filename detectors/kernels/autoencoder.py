"""Small denoising, sparse autoencoders: one layer of ReLU units, trained in torch many at a time.

A slot's weights come out the same to the last bit whichever others share the call. So training keeps to matrix
products and single roundings: torch's sums and fused operations round by where a value sits in the stack.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import torch
lazy from torch import Tensor

from detectors.jit import kernel

DROPOUT = 0.2  # the share of inputs that training hides
SPARSITY = 0.01  # the penalty on the units' activity, beside a sample's squared error
DECAYS = 0.9, 0.99  # Adam's; the second is short, since a stream changes and steps are few
ALIGNED = 16  # floats in a cache line. BLAS may round by alignment, so each slot's matrices begin on one.


class Nets(NamedTuple):
    """Every field has the slot as its first axis, and together they are all of a slot's state."""

    # (slots, 2, hidden + 1, dims + 1): encoder and decoder. The extra unit and the extra input are the constant 1.
    weights: NDArray[np.float32]
    momentum: NDArray[np.float32]
    variance: NDArray[np.float32]
    steps: NDArray[np.int64]
    seeds: NDArray[np.uint64]


def allocate(slots: int, dims: int, hidden: int) -> Nets:
    weights, momentum, variance = (np.zeros((slots, 2, hidden + 1, dims + 1), np.float32) for _ in range(3))
    return Nets(weights, momentum, variance, np.zeros(slots, np.int64), np.zeros(slots, np.uint64))


def initialise(nets: Nets, slot: int, seed: int) -> None:
    """Start a slot afresh. Until it is trained it reconstructs everything as zeros."""
    for array in nets:
        array[slot] = 0
    nets.seeds[slot] = seed = seed % 2**64
    encoder = nets.weights[slot, 0, :-1, :-1]
    encoder[:] = np.random.default_rng(seed).normal(0, encoder.shape[1] ** -0.5, encoder.shape)


@kernel
def reconstruct(nets: Nets, slot: int, x: NDArray[Any], out: NDArray[Any]) -> float:
    """Put the reconstruction of x in `out`, and return its mean squared error."""
    encoder, decoder = nets.weights[slot, 0], nets.weights[slot, 1]
    hidden, dims = encoder.shape[0] - 1, encoder.shape[1] - 1
    for dim in range(dims):
        out[dim] = decoder[hidden, dim]
    for unit in range(hidden):
        activity = encoder[unit, dims]
        for dim in range(dims):
            activity += encoder[unit, dim] * x[dim]
        activity = max(activity, np.float32(0))
        for dim in range(dims):
            out[dim] += activity * decoder[unit, dim]
    error = 0.0
    for dim in range(dims):
        error += float(out[dim] - x[dim]) ** 2
    return error / dims  # type: ignore[no-any-return]


@contextmanager
def one_thread() -> Iterator[None]:
    """More would only spin on work this small. The setting is the caller's, and so it is put back."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def train(nets: Nets, slots: ArrayLike, blocks: ArrayLike, steps: int = 4, rate: float = 0.01) -> None:
    """Train distinct slots on their blocks (slots, rows, dims) of scaled samples. The Adam steps share the rows."""
    slots, blocks = np.asarray(slots), np.ascontiguousarray(blocks, np.float32)
    if blocks.shape[::2] != (len(slots), nets.weights.shape[3] - 1) or blocks.shape[1] < steps:
        raise ValueError(f"expected a block for each slot with a row for each step, not the shape {blocks.shape}")
    if len(slots) == 1:  # torch would take a stack of one to another BLAS routine, which rounds differently
        slots, blocks = slots.repeat(2), blocks.repeat(2, axis=0)
    pooled, taken, seeds = nets[:3], nets.steps[slots], nets.seeds[slots]
    with one_thread(), torch.inference_mode():
        state = torch.zeros((3, len(slots), *nets.weights.shape[1:-1], -(-(blocks.shape[2] + 1) // ALIGNED) * ALIGNED))
        unpadded = state.numpy()[..., : blocks.shape[2] + 1]
        for copy, array in zip(unpadded, pooled, strict=True):
            copy[:] = array[slots]
        weights, momentum, variance = state
        batch = torch.zeros((2, len(slots), blocks.shape[1] // steps, state.shape[-1]))
        (clean, noisy), rates = batch, torch.empty((len(slots), 1, 1, 1))
        for step in range(steps):
            _prepare(blocks, step, steps, seeds, taken, rate, batch.numpy(), rates.numpy())
            slope = gradient(weights, clean, noisy)
            momentum.mul_(DECAYS[0]).add_(slope)
            variance.mul_(DECAYS[1]).add_(slope.square_())
            weights.sub_(momentum.div(variance.sqrt().add_(1e-6)).mul_(rates))
    for copy, array in zip(unpadded, pooled, strict=True):
        array[slots] = copy
    nets.steps[slots] = taken


def gradient(weights: Tensor, clean: Tensor, noisy: Tensor) -> Tensor:
    """Of half the summed squared error plus the activity penalty. By hand, since autograd costs five times as much."""
    encoder, decoder = weights.unbind(1)
    code = encoder.bmm(noisy.mT).relu_()
    active = code.sign()
    code[:, -1] = 1
    error = code.mT.bmm(decoder).sub_(clean)
    back = decoder.bmm(error.mT).add_(SPARSITY).mul_(active)
    return torch.stack((back.bmm(noisy), code.bmm(error)), 1)


@kernel
def _prepare(
    blocks: NDArray[np.float32],
    step: int,
    steps: int,
    seeds: NDArray[np.uint64],
    taken: NDArray[np.int64],
    rate: float,
    batch: NDArray[np.float32],
    rates: NDArray[np.float32],
) -> None:
    """Count a step, and fill in its rows with and without dropout, and its rate with Adam's corrections."""
    dims = blocks.shape[2]
    for host in range(len(blocks)):
        taken[host] += 1
        first, second = (
            (1 - DECAYS[0]) / (1 - DECAYS[0] ** taken[host]),
            (1 - DECAYS[1]) / (1 - DECAYS[1] ** taken[host]),
        )
        rates[host, 0, 0, 0] = rate * first / np.sqrt(second)
        stream = _mix(seeds[host] ^ _mix(np.uint64(taken[host])))
        for row in range(batch.shape[2]):
            x, clean, noisy = blocks[host, row * steps + step], batch[0, host, row], batch[1, host, row]
            for dim in range(dims):
                kept = _mix(stream + np.uint64(row * dims + dim)) >= np.uint64(DROPOUT * 2.0**64)
                clean[dim], noisy[dim] = x[dim], x[dim] * np.float32(kept / (1 - DROPOUT))
            noisy[dims] = 1


@kernel(inner=True, inline=True)
def _mix(z: np.uint64) -> np.uint64:
    """SplitMix64's output function (Steele et al., 2014): random bits from a counter, with no state to save."""
    z *= np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))
