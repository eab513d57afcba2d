"""The plain arrays that the model's kernels work on. Each has a slot for every host of a model group."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from detectors.kernels import autoencoder, gaussian, lof
from monitor.config.detection import Detection
from monitor.config.detectors import Detectors
from monitor.engine.model.tuning import Tuning
from monitor.samples import Floats

Records = NDArray[Any]
Singles = NDArray[np.float32]

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
QUARTER = 900.0  # habits are kept by the quarter of an hour
QUARTERS_A_DAY = 96
QUARTERS_KEPT = 21 * QUARTERS_A_DAY + 4
SATURATED = 95.0  # percent

DETECTORS = ("lof", "autoencoder", "jump", "drift", "correlation", "record")
LOF, AUTOENCODER, JUMP, DRIFT, CORRELATION, RECORD = range(6)
BUILT_IN, TEXTBOOK_BUILT_IN = 6, 2
LANES, TREND = 3, 2  # a host can have two anomalies open at once, and in the last lane a trend
ANOMALIES = (1 << TREND) - 1
NOTHING, BEGAN, WORSENED, RECOVERED, NEW_NORMAL, MUTED = range(6)


def _record(**fields: Any) -> np.dtype[Any]:
    return np.dtype(list(fields.items()), align=True)


# How far out something gets: the `peak` of the current block of samples, and a `size` that follows those peaks.
TAIL = _record(size="f8", peak="f8")
DETECTOR = _record(mean="f8", recent="f8", tail=TAIL)
HOST = _record(
    rows="i8",
    seen="i8",  # the rows outside maintenance
    learned="i8",  # and of those, the normal ones
    admit_at="i8",  # the count of normal rows at which the next one enters the window
    first_time="f8",
    quarter="i8",
    blocks="i8",
    block_time="f8",
    block_rows="i8",
    fatigue="f8",  # a fading count of its incidents
    score="f8",
    raised_since="f8",  # 0 unless the latest samples were raised, with no incident to show for it yet
    frozen="?",
)
METRIC = _record(
    seen="i8",
    blocks="i8",
    last_time="f8",
    # What earlier days did in this quarter.
    days="i8",
    usual="f8",
    usual_slope="f8",
    usual_low="f8",
    usual_high="f8",
    # What today has done in it.
    count="i8",
    total="f8",
    least="f8",
    most="f8",
    # The recent level, the habit's over the same time, and the regression of the one's swings on the other's.
    level="f8",
    usual_level="f8",
    covariance="f8",
    variance="f8",
    unsettled_until="f8",  # till then the habit may be out of date, so the usual range follows the level
    novelty="f8",  # it widens the scales, for a while, of a metric that came late, was away or has changed for good
    centre="f8",
    above=TAIL,  # its centre, in the last few days: with the next, that is its span
    below=TAIL,
    floor="f8",  # its records, which fade over weeks
    ceiling="f8",
    next_floor="f8",
    next_ceiling="f8",
    up=TAIL,  # of its jumps, like the next
    down=TAIL,
    away=TAIL,  # of its drift
    previous="f8",
    unrest="f8",  # the smoothed size of its steps
    drift="f8",  # the smoothed distance from the habit's band
    doubted="?",
    troubled="?",  # in this block
    lanes="u1",  # a bit for each incident that it is part of
    lowest="f8",  # in those incidents, and like the next two in the user's units
    highest="f8",
    accepted_low="f8",
    accepted_high="f8",
)
LANE = _record(open="?", critical="?", notice="i1", started="f8", last_raised="f8", origin="f8", seconds_left="f8")
# One metric of the sample in hand.
READING = _record(
    value="f8",  # NaN if it is missing or not believed
    usual="f8",  # by its habit
    swing="f8",  # of the habit, from its recent level
    expected="f8",
    least="f8",  # this and the next three are scales
    up="f8",
    down="f8",
    span="f8",
    habit_low="f8",
    habit_high="f8",
    near_low="f8",  # the habit's band, widened to where the recent level would move it
    near_high="f8",
    settled="?",
    low="f8",  # the usual range that users see
    middle="f8",
    high="f8",
    excused="f8",  # the part of the value that an operator has called normal
    residual="f8",
    outside="f8",  # above 1 when the value is outside the usual range and has moved enough
    energy="f8",  # its part in the score, roughly
)
SETTINGS = _record(
    **{name: ("f8", np.shape(default)) for name, default in Tuning._field_defaults.items()},
    threshold="f8",
    warm_up="i8",
    accept_after="f8",
    textbook="?",
    textbook_lof="f8",
    textbook_error="f8",
)


class ModelState(NamedTuple):
    hosts: Records
    metrics: Records
    lanes: Records
    detectors: Records
    habits: Singles  # (slots, metrics, quarters, 3): the least, most and mean value in each quarter of three weeks
    quarters: NDArray[np.int16]  # (slots, quarters): in which lap of that ring each place was last written
    windows: lof.Windows
    nets: autoencoder.Nets
    steps: gaussian.Gaussians


def allocate(slots: int, width: int, detectors: int, config: Detectors, settings: Any) -> ModelState:
    """A point has a level and an unrest for each metric or, by the textbook, only its scaled value."""
    dims, window = width if settings["textbook"] else 2 * width, config.lof
    return ModelState(
        np.zeros(slots, HOST),
        np.zeros((slots, width), METRIC),
        np.zeros((slots, LANES), LANE),
        np.zeros((slots, detectors), DETECTOR),
        np.zeros((slots, width, QUARTERS_KEPT, 3), np.float32),
        np.zeros((slots, QUARTERS_KEPT), np.int16),
        lof.allocate(slots, window.window, dims, window.neighbours, window.index, settings["least_distance"], spare=1),
        autoencoder.allocate(slots, dims, config.autoencoder.hidden),
        gaussian.allocate(slots, width, full=True),
    )


def settings_of(detection: Detection, tuning: Tuning) -> Records:
    if detection.preset == "textbook":
        tuning = tuning._replace(least_distance=1e-3, release=1.0, novelty=0.0)
    own = detection.threshold, detection.warm_up, detection.accept_after, detection.preset == "textbook"
    return np.array([(*tuning, *own, detection.textbook.lof, detection.textbook.error)], SETTINGS)


class Workspace(NamedTuple):
    """What a model group's hosts share: their rules, and room to work in."""

    settings: Records
    rules: Records
    calibrated: NDArray[np.bool_]  # for each added detector
    readings: Records
    point: Singles
    echo: Singles
    steps: Floats
    whitened: Floats
    detectors: Floats
    days: Floats


def workspace_for(settings: Records, rules: Records, calibrated: tuple[bool, ...], model: ModelState) -> Workspace:
    point, echo = np.zeros((2, len(model.windows.query)), np.float32)
    scratch = np.zeros(len(rules)), np.zeros(len(rules)), np.zeros(model.detectors.shape[1]), np.zeros((5, 8))
    return Workspace(
        settings, rules, np.array(calibrated, np.bool_), np.zeros(len(rules), READING), point, echo, *scratch
    )


class ScoreBuffer(NamedTuple):
    """Samples in order of host and time, and the columns that scoring fills in."""

    time: Floats
    local: Floats
    interval: Floats
    muted: NDArray[np.bool_]
    value: Floats
    extra: Floats  # the raw scores of detectors that run outside the kernel
    verdict: NDArray[np.int8]
    score: Floats
    detector_scores: Floats
    expected: Floats
    low: Floats
    high: Floats
    share: Floats
