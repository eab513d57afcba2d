"""One sample's way through the model: expect, score, judge, learn."""

import numpy as np

from detectors.jit import kernel
from monitor.engine.model import detectors, habits, hysteresis, learning, measuring, trends
from monitor.engine.model.state import LANES, MUTED, QUARTER, ModelState, ScoreBuffer, Workspace
from monitor.engine.results import Verdict
from monitor.samples import Rows

# A saturation three times as far out as the usual range scores this much, whatever came before.
GROSS, SATURATION = 3.0**2, 1.2
HELD = 0.8  # of the threshold: the most that a sample scores while every metric is well inside its usual range


@kernel
def run(model: ModelState, work: Workspace, buffer: ScoreBuffer, slots: Rows, at: Rows, stop: Rows) -> None:
    """Move each host on from row `at`, until `stop` or until a lane has news."""
    for index in range(len(slots)):
        news = False
        while at[index] < stop[index] and not news:
            _step(model, work, slots[index], buffer, at[index])
            at[index] += 1
            for lane in range(LANES):
                news |= model.lanes[slots[index], lane].notice > 0


@kernel(inner=True, inline=True)
def _step(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    tuning, host, lanes = work.settings[0], model.hosts[slot], model.lanes[slot]
    warm, last, quarter = host.seen >= tuning.warm_up, host.quarter, int(buffer.local[row] // QUARTER)
    host.rows += 1
    if quarter != last:
        habits.turn(model, work, slot, quarter)
    measuring.observe(model.metrics[slot], work, buffer, row, warm)
    score, allowed, present = detectors.score(model, work, slot, buffer, row), HELD * min(tuning.threshold, 1.0), False
    for j, reading in enumerate(work.readings):
        if (
            reading.outside > GROSS
            and hysteresis.saturated(work.rules[j], buffer.value[row, j])
            and not tuning.textbook
        ):
            score = max(score, SATURATION)
        allowed, present = max(allowed, reading.outside), present or not np.isnan(reading.value)
    host.score = buffer.score[row] = min(score, allowed) if warm else np.nan
    for detector in range(0 if warm else buffer.detector_scores.shape[1]):
        buffer.detector_scores[row, detector] = np.nan

    if buffer.muted[row]:
        buffer.verdict[row], host.raised_since = Verdict.MAINTENANCE, 0.0
        for lane in range(LANES):
            lanes[lane].notice = MUTED if lanes[lane].open else 0
        return
    if warm and present:
        hysteresis.judge(model, work, slot, buffer, row, score)
        if quarter // 4 != last // 4 and not tuning.textbook:
            trends.look(model, work, slot, buffer, row, last)
    troubled = lanes[0].open or lanes[1].open
    if troubled:
        buffer.verdict[row] = Verdict.INCIDENT
    else:
        buffer.verdict[row] = Verdict.RAISED if host.raised_since else Verdict.NORMAL if warm else Verdict.WARMING
    if present:
        learning.learn(model, work, slot, buffer.time[row], buffer.interval[row], troubled)
