"""The bundles of plain arrays that kernels are passed. `state` says which fields their records have."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.kernels import autoencoder, gaussian, lof
from monitor.samples import Floats

Records = NDArray[Any]
Singles = NDArray[np.float32]

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
TINY = 1e-30  # added to a scale that may be zero


def record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


class ModelState(NamedTuple):
    """Each array has a slot for every host of a model group."""

    hosts: Records
    metrics: Records  # (slots, metrics)
    episodes: Records  # (slots, metrics, kinds)
    detectors: Records  # (slots, detectors)
    peaks: Singles  # (slots, metrics, 4, blocks): of the residual and of the value, upwards and downwards
    detector_peaks: Singles  # (slots, detectors, blocks)
    habits: Singles  # (slots, metrics, quarters, 3): the least, most and mean value in each quarter of three weeks
    quarters: NDArray[np.int16]  # (slots, quarters): in which lap of that ring each place was last written
    windows: lof.Windows
    nets: autoencoder.Nets
    steps: gaussian.Gaussians
    blank: Records  # a metric of which nothing is known


class Workspace(NamedTuple):
    """What a model group's hosts share: their settings, and room to work in."""

    settings: Records
    rules: Records  # for each metric
    calibrated: NDArray[np.bool_]  # for each added detector
    readings: Records  # for each metric, of the sample in hand
    raw: Floats  # for each detector
    point: Singles
    neighbourhood: Singles
    reconstruction: Singles
    steps: Floats
    whitened: Floats
    sorted: Floats  # (4, blocks)


class ScoreBuffer(NamedTuple):
    """Samples in order of host and time, and the columns that scoring fills in."""

    time: Floats
    local: Floats
    interval: Floats
    muted: NDArray[np.bool_]
    frozen: NDArray[np.bool_]
    value: Floats
    restart: NDArray[np.bool_]  # a metric's values mean something else from this row on
    extra: Floats  # the raw scores of detectors that run outside the kernel
    verdict: NDArray[np.int8]
    score: Floats
    ceiling: Floats
    detector_scores: Floats
    expected: Floats
    low: Floats
    high: Floats
    share: Floats
