"""One host's model as named arrays, and back, under the same configuration or another."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import assign_fields_by_name
from numpy.typing import NDArray

from detectors.kernels import autoencoder, lof
from monitor.engine.model import training
from monitor.engine.model.state import ModelState, Workspace

RELEARN = 24  # lessons that bring a new autoencoder up to date from the window


class Legend(NamedTuple):
    """What the arrays' columns stand for."""

    metrics: list[str]
    meanings: list[str]
    detectors: list[str]
    preset: str


def clear(model: ModelState, slot: int) -> None:
    for array in (
        model.hosts,
        model.metrics,
        model.incidents,
        model.detectors,
        model.quarters,
        *_fitted(model).values(),
    ):
        array[slot] = 0
    model.habits[slot] = model.metrics["accepted_low"][slot] = model.metrics["accepted_high"][slot] = np.nan
    lof.clear(model.windows, slot)
    autoencoder.initialise(model.nets, slot, seed=0)


def save(model: ModelState, slot: int) -> dict[str, NDArray[Any]]:
    arrays = {name: getattr(model, name)[slot].copy() for name in ("metrics", "incidents", "habits", "quarters")}
    arrays["views"] = model.detectors[slot].copy()
    arrays |= {name: array[slot : slot + 1].copy() for name, array in _fitted(model).items()}
    return arrays | {"host": model.hosts[slot : slot + 1].copy(), "window": lof.points(model.windows, slot)}


def load(
    model: ModelState, work: Workspace, slot: int, legend: Legend, saved: Legend, arrays: Mapping[str, NDArray[Any]]
) -> list[str]:
    """Into a cleared slot. Returns what did not fit."""
    before = {pair: j for j, pair in enumerate(zip(saved.metrics, saved.meanings, strict=True))}
    kept = {
        j: before[pair] for j, pair in enumerate(zip(legend.metrics, legend.meanings, strict=True)) if pair in before
    }
    new, old = list(kept), list(kept.values())
    reset = [name for j, name in enumerate(legend.metrics) if j not in kept and name in saved.metrics]

    assign_fields_by_name(model.hosts[slot : slot + 1], arrays["host"])
    assign_fields_by_name(model.incidents[slot], arrays["incidents"])
    metrics = model.metrics[slot, new]
    assign_fields_by_name(metrics, arrays["metrics"][old])
    model.metrics[slot, new], model.habits[slot, new] = metrics, arrays["habits"][old]
    model.quarters[slot] = arrays["quarters"]
    if saved.preset != legend.preset or not kept:
        model.hosts[["seen", "learned", "admit_at", "rows"]][slot] = 0
        return [*reset, "the window and the autoencoder"] if legend.metrics else reset
    for name, detector in zip(saved.detectors, arrays["views"], strict=True):
        if name in legend.detectors:
            model.detectors[slot, legend.detectors.index(name)] = detector

    window, halves = arrays["window"], len(work.point) // len(legend.metrics)
    spread = np.zeros((len(window), halves, len(legend.metrics)), np.float32)
    spread[:, :, new] = window.reshape(len(window), halves, len(saved.metrics))[:, :, old]
    points = spread.reshape(len(window), len(work.point))
    lof.load(model.windows, slot, points)

    same_size = arrays["nets.weights"].shape[2] == model.nets.weights.shape[2]
    if same_size and saved[:2] == legend[:2]:
        for name, array in _fitted(model).items():
            array[slot] = arrays[name][0]
    else:
        moments = arrays["steps.moments"][0]
        model.steps.moments[slot][np.ix_(new, new)] = np.tril((moments + np.tril(moments, -1).T)[np.ix_(old, old)])
        model.steps.seen[slot] = min(arrays["steps.seen"][0], len(points))
        for _ in range(RELEARN):
            training.train(model, work, np.array([slot]))
    return reset if same_size else [*reset, "the autoencoder"]


def _fitted(model: ModelState) -> dict[str, NDArray[Any]]:
    """The arrays whose shapes depend on all of the host's metrics."""
    parts = {"nets": model.nets._asdict(), "steps": model.steps._asdict()}
    return {f"{name}.{field}": array for name, part in parts.items() for field, array in part.items()}
