"""One host's model as named arrays, and back, under the same configuration or another."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.kernels import autoencoder, lof
from monitor.engine.model import seasonality, training
from monitor.engine.model.arrays import ModelState, Workspace
from monitor.engine.model.seasonality import QUARTER
from monitor.engine.results import assign
from monitor.samples import Floats

RELEARN = 24  # lessons that bring a new autoencoder up to date from the window


class Legend(NamedTuple):
    """What the arrays' columns stand for."""

    metrics: list[str]
    meanings: list[str]
    detectors: list[str]
    preset: str


def clear(model: ModelState, slot: int) -> None:
    for name in "hosts", "episodes", "detectors", "peaks", "detector_peaks", "quarters":
        getattr(model, name)[slot] = 0
    for array in _fitted(model).values():
        array[slot] = 0
    model.metrics[slot], model.habits[slot] = model.blank, np.nan
    lof.clear(model.windows, slot)
    autoencoder.initialise(model.nets, slot, seed=0)


def save(model: ModelState, slot: int) -> dict[str, NDArray[Any]]:
    names = "metrics", "episodes", "peaks", "habits", "quarters", "detectors", "detector_peaks"
    arrays = {name: getattr(model, name)[slot].copy() for name in names}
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

    assign(model.hosts[slot : slot + 1], arrays["host"])
    for name in "metrics", "episodes":
        records = getattr(model, name)[slot, new]
        assign(records, arrays[name][old])
        getattr(model, name)[slot, new] = records
    model.peaks[slot, new], model.habits[slot, new] = arrays["peaks"][old], arrays["habits"][old]
    model.quarters[slot] = arrays["quarters"]
    if saved.preset != legend.preset or not kept:
        model.hosts[["seen", "learned", "admit_at", "rows"]][slot] = 0
        return [*reset, "the window and the autoencoder"] if legend.metrics and saved.metrics else reset
    for index, name in enumerate(saved.detectors):
        if name in legend.detectors:
            assign(model.detectors[slot, legend.detectors.index(name), ...], arrays["detectors"][index, ...])
            model.detector_peaks[slot, legend.detectors.index(name)] = arrays["detector_peaks"][index]

    window, halves = arrays["window"], len(work.point) // len(legend.metrics)
    spread = np.zeros((len(window), halves, len(legend.metrics)), np.float32)
    spread[:, :, new] = window.reshape(len(window), halves, len(saved.metrics))[:, :, old]
    points = spread.reshape(len(window), len(work.point))
    lof.load(model.windows, slot, points)

    same_size = arrays["nets.weights"].shape[2] == model.nets.weights.shape[2]
    if arrays["nets.weights"].shape[1:] == model.nets.weights.shape[1:] and saved[:2] == legend[:2]:
        for name, array in _fitted(model).items():
            array[slot] = arrays[name][0]
    else:
        moments = arrays["steps.moments"][0]
        model.steps.moments[slot][np.ix_(new, new)] = np.tril((moments + np.tril(moments, -1).T)[np.ix_(old, old)])
        model.steps.seen[slot] = min(arrays["steps.seen"][0], len(points))
        for _ in range(RELEARN):
            training.train(model, work, np.array([slot]))
    return reset if same_size else [*reset, "the autoencoder"]


def realign(model: ModelState, slot: int, convert: Callable[[Floats], Floats]) -> None:
    """Move the habits to other local times. `convert` is given the present last."""
    if not model.hosts["quarter"][slot]:
        return
    habits, laps = model.habits[slot], model.quarters[slot]
    places = np.flatnonzero(~np.isnan(habits).all(axis=(0, 2)))
    quarters = np.append(laps[places].astype(np.int64) * seasonality.KEPT + places, model.hosts["quarter"][slot])
    moved = (convert(quarters * QUARTER) // QUARTER).astype(np.int64)
    cells, habits[:], laps[:] = habits[:, places], np.nan, 0
    lap, place = np.divmod(moved[:-1], seasonality.KEPT)
    habits[:, place], laps[place], model.hosts["quarter"][slot] = cells, lap, moved[-1]


def _fitted(model: ModelState) -> dict[str, NDArray[Any]]:
    """The arrays whose shapes depend on all of the host's metrics."""
    parts = {"nets": model.nets._asdict(), "steps": model.steps._asdict()}
    return {f"{name}.{field}": array for name, part in parts.items() for field, array in part.items()}
