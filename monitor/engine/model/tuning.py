"""The constants of the default detector. docs/quality.md says how they were chosen.

A rate is the share of a gap that one sample closes or, for a tail's `up` and `down`, one block.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # Expecting
    level_rate: float = 0.15
    memory: float = 6000.0  # samples, for means and covariances
    least_of_span: float = 0.07
    least_of_level: float = 0.0098
    least_of_change: float = 0.3
    span_of_level: float = 0.05
    novelty: float = 2.0
    novelty_down: float = 0.004
    margin_of_tail: float = 0.5  # this and the next widen a band into the usual range
    margin_of_band: float = 0.2
    absurd: float = 300.0  # times as far as the metric has ever gone

    # Measuring
    inside: float = 0.31  # what a move inside the usual band counts for
    widen: float = 0.15  # of that band, added to the scale
    drift_rate: float = 0.15
    unrest_rate: float = 0.065
    most_jump: float = 16.0  # one wild metric must not drown the rest
    most_drift: float = 5.3
    most_step: float = 4.0
    point_level: float = 0.77
    point_unrest: float = 10.0
    record_breadth: float = 0.55  # among many metrics, some record falls every day
    blame_span: float = 2.0

    # Scoring. The tuples are in the order of state.DETECTORS.
    least_distance: float = 0.1
    least_step: float = 0.022
    lof_power: float = 0.25
    weights: tuple[float, ...] = (3.01, 0.233, 0.213, 0.00582, 1.46, 0.0126)
    floors: tuple[float, ...] = (26.0, 3.3, 1.4, 0.012, 48.0, 0.0063)
    tails: tuple[float, ...] = (4.3, 0.59, 0.72, 0.01, 0.57, 0.21)
    breadth: float = 0.17  # a power of the number of metrics
    lingering: float = 1.7
    lingering_rate: float = 0.23
    youth: float = 18.0  # a young host's scores are halved at about this many blocks
    fatigue: float = 0.042  # for each recent incident
    fatigue_down: float = 0.0003
    release: float = 0.36  # of the threshold, which keeps an incident open

    # Learning
    hold: float = 1.0  # a blamed metric's level stands still while it is so many tails out,
    hold_of_peak: float = 0.25  # and so near to the worst that it has been
    stride: float = 10.0  # normal samples for each that enters a full window
    tail_up: float = 0.05
    tail_down: float = 0.006
    detector_up: float = 0.013
    detector_down: float = 0.005
    span_up: float = 0.7
    span_down: float = 0.0001  # for each sample of the block
    record_down: float = 0.0005
    most_growth: float = 12.0  # times its size: the highest peak that a scale takes notice of


TUNING = Tuning()
