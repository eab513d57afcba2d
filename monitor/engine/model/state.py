"""The fields of the model's records, gathered from the modules that use them, and the arrays that hold them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from detectors.kernels import autoencoder, gaussian, lof
from monitor.config.detection import Detection
from monitor.config.detectors import Detectors
from monitor.engine.checks import band, data, limit, trend
from monitor.engine.checks.surprise import check, correlation, pattern, residuals, score
from monitor.engine.model import baseline, blocks, changes, episodes, seasonality, textbook
from monitor.engine.model.arrays import ModelState, Records, Workspace, record

# Every constant that was chosen by measuring. benchmarks/ablation.py tries each one at other values.
PARAMETERS: dict[str, Any] = {
    "blocks": blocks.Parameters(),
    "baseline": baseline.Parameters(),
    "episodes": episodes.Parameters(),
    "surprise": score.Parameters(),
    "residuals": residuals.Parameters(),
    "correlation": correlation.Parameters(),
    "pattern": pattern.Parameters(),
    "impact": check.Parameters(),
    "band": band.Parameters(),
    "trend": trend.Parameters(),
    "data": data.Parameters(),
}


def _fields(*parts: np.dtype[Any]) -> Mapping[str, Any]:
    return {name: part[name] for part in parts for name in part.names or ()}


HOST = record(
    rows="i8",
    seen="i8",  # the rows outside maintenance
    learned="i8",  # and of those, the normal ones
    admit_at="i8",  # the count of normal rows at which the next one enters the window
    quarter="i8",
    days="i8",  # of the last seven, on which it reported at this hour
    block=blocks.BLOCK,
    score="f8",
    raised_since="f8",  # 0 unless the latest scores were over the threshold
    odd_since="f8",  # the same for LOF and the autoencoder alone
    relearn_until="f8",  # till then those two have yet to learn a change
    restless=episodes.SPELL,
    frozen="?",
    news="?",  # an episode has a notice
)
METRIC = record(
    **_fields(baseline.FIELDS, seasonality.FIELDS, changes.FIELDS, episodes.FIELDS, pattern.FIELDS),
    band=band.STATE,
    limit=limit.STATE,
    trend=trend.STATE,
    data=data.STATE,
)
SETTINGS = record(
    **{name: record(**dict.fromkeys(each._fields, "f8")) for name, each in PARAMETERS.items()},
    weights=("f8", score.BUILT_IN),
    textbook=record(on="?", lof="f8", error="f8"),
    threshold="f8",
    warm_up="i8",
    accept_after="f8",
    retire_after="f8",
    breadth="f8",
    has_percentages="?",
)


def settings_of(detection: Detection, rules: Records) -> Records:
    settings = np.zeros(1, SETTINGS)
    for name, parameters in PARAMETERS.items():
        settings[name] = tuple(parameters)
    for name in "threshold", "warm_up", "accept_after", "retire_after":
        settings[name] = getattr(detection, name)
    settings["weights"] = [getattr(detection.weights, name) for name in score.DETECTORS]
    settings["textbook"] = detection.preset == "textbook", detection.textbook.lof, detection.textbook.error
    settings["breadth"] = max(len(rules), 1) ** PARAMETERS["surprise"].breadth
    settings["has_percentages"] = rules["percent"].any()
    return settings


def allocate(slots: int, width: int, detectors: int, sizes: Detectors, settings: Any) -> ModelState:
    """A point has a level and an unrest for each metric or, by the textbook, only its scaled value."""
    plain, window = settings["textbook"]["on"], sizes.lof
    dims, floor = (width, textbook.LEAST_DISTANCE) if plain else (2 * width, settings["pattern"]["least_distance"])
    blank = np.zeros(1, METRIC)
    blank["accepted_low"] = blank["accepted_high"] = np.nan
    return ModelState(
        np.zeros(slots, HOST),
        np.zeros((slots, width), METRIC),
        np.zeros((slots, width, len(episodes.KINDS)), episodes.EPISODE),
        np.zeros((slots, detectors), score.DETECTOR),
        np.zeros((slots, width, 4, blocks.KEPT), np.float32),
        np.zeros((slots, detectors, blocks.KEPT), np.float32),
        np.zeros((slots, width, seasonality.KEPT, 3), np.float32),
        np.zeros((slots, seasonality.KEPT), np.int16),
        lof.allocate(slots, window.window, dims, window.neighbours, window.index, floor, spare=1),
        autoencoder.allocate(slots, width, sizes.autoencoder.hidden),
        gaussian.allocate(slots, width, full=True),
        blank,
    )


def workspace_for(settings: Records, rules: Records, calibrated: tuple[bool, ...], model: ModelState) -> Workspace:
    width, dims = model.metrics.shape[1], len(model.windows.query)
    return Workspace(
        settings,
        rules,
        np.array(calibrated, np.bool_),
        readings=np.zeros(len(rules), baseline.READING),
        raw=np.zeros(model.detectors.shape[1]),
        point=np.zeros(dims, np.float32),
        neighbourhood=np.zeros(dims, np.float32),
        reconstruction=np.zeros(width, np.float32),
        steps=np.zeros(width),
        whitened=np.zeros(width),
        sorted=np.zeros((4, blocks.KEPT)),
    )
