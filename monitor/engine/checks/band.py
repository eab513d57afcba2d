"""Far outside what is usual at this hour, and staying there. It compares ratios and has no learned scale to blind."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.features import transformed, untransformed
from monitor.engine.model import baseline, blocks, changes, episodes, seasonality
from monitor.engine.model.arrays import MINUTE, ModelState, ScoreBuffer, Singles, Workspace, record
from monitor.engine.model.episodes import ANOMALY, BAND, CRITICAL, INFO, TALLY, WARNING
from monitor.engine.model.seasonality import A_DAY, SETTLED, Laps
from monitor.samples import Floats

REACH = 4  # quarters on either side that count as this hour
OUTVOTED = 2  # days
LEAST_ROWS = 3


class Parameters(NamedTuple):
    fall: float = 0.6  # of the low at this hour
    lost: float = 0.1
    steady: float = 0.2  # a low under this share of the usual value says that the metric often stops anyway
    rise: float = 1.9  # times the high at this hour
    top: float = 1.2  # and times what its busiest days reached at any hour
    points: float = 15.0  # above the high, for a percentage
    abrupt: float = 0.45  # a ratio to the level before
    abrupt_wait: float = 9 * MINUTE
    gradual_wait: float = 25 * MINUTE


STATE = record(
    # Worked out in this quarter, when first needed.
    quarter="i8",
    low="f8",
    lowest="f8",
    high="f8",
    top="f8",
    # The present run of samples beyond one of the limits.
    side="i8",
    since="f8",
    rows="i8",
    total="f8",
    before="f8",
    falls=TALLY,
)


@kernel(inner=True, inline=True)
def check(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> None:
    for j in range(len(work.readings)):
        metric, reading = model.metrics[slot, j], work.readings[j]
        if reading.judged and metric.days:
            if metric.usual_low <= reading.value <= metric.usual_high:
                metric.band.side = 0
            else:
                _check(model, work, slot, buffer, row, j)


@kernel(inner=True)
def _check(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int, j: int) -> None:
    settings, host, metric, rule = work.settings[0], model.hosts[slot], model.metrics[slot, j], work.rules[j]
    parameters, band, reading, episode = settings.band, metric.band, work.readings[j], model.episodes[slot, j, ANOMALY]
    ring, laps, time, value = model.habits[slot, j], model.quarters[slot], buffer.time[row], buffer.value[row, j]
    if band.quarter != host.quarter:
        _recall(band, parameters, ring, laps, host.quarter, work.sorted)
    low, high = _in_units(metric, rule, band.low, band.high)
    power = max(settings.threshold, 1.0)
    # Nobody misses an amount that is trivial beside the metric's own bursts.
    missed = not rule.percent and transformed(low, rule.transform) > parameters.lost * metric.reach
    lost = parameters.lost * low if missed else -np.inf
    under, over = low * parameters.fall**power, high + abs(high) * (parameters.rise**power - 1)
    counted = episode.check and band.falls.time >= episode.started  # the present anomaly, among the falls
    if episodes.is_often(band.falls, settings, time) and not counted:  # then no day is outvoted
        under = _in_units(metric, rule, band.lowest, band.high)[0] * parameters.fall**power
    if rule.percent:
        over = high + parameters.points * power
    elif value > over:
        if np.isnan(band.top):
            band.top = _top(ring, laps, host.quarter, work.sorted)
        over = max(over, parameters.top * _in_units(metric, rule, band.low, band.top)[1])
    steady = low > max(parameters.steady * buffer.expected[row, j], 0.0)
    side = 1 if value > over else -1 if steady and value < max(under, lost) else 0
    side *= baseline.counts(rule, value - (high if side > 0 else low))

    if episode.check == BAND and not low <= value <= high:  # it is not back yet
        episode.last_raised = time
    if side != band.side:
        band.side, band.since, band.rows, band.total = side, time, 0, 0.0
        band.before = untransformed(metric.level, rule.transform)
    if not side:
        return
    band.rows, band.total = band.rows + 1, band.total + value
    mean = band.total / band.rows
    abrupt = min(mean, band.before) < parameters.abrupt * max(mean, band.before)
    # In a host's first days one odd day makes the band, so only a change from the level before is believed.
    wait = parameters.abrupt_wait if abrupt else parameters.gradual_wait if metric.days >= SETTLED else np.inf
    if band.rows < LEAST_ROWS or time - band.since < wait:
        return

    gone = value < lost
    severity = CRITICAL if gone else INFO if side < 0 and rule.space else WARNING
    if not gone and changes.is_return(metric, reading, ring, laps, host.quarter, work.sorted):
        severity = INFO
    episodes.report(host, episode, int64(BAND), severity, band.since, time)
    if side < 0 and not counted:
        episodes.count(band.falls, settings, time)
    if gone:
        episode.held_below = min(lost, 3 * abs(value))
    if buffer.low[row, j] <= value <= buffer.high[row, j]:  # a noisy metric's margin can reach beyond the limits
        buffer.low[row, j], buffer.high[row, j] = low, high
        buffer.expected[row, j] = baseline.clamp(buffer.expected[row, j], low, high)


@kernel(inner=True, inline=True)
def _in_units(metric: Any, rule: Any, low: float, high: float) -> tuple[float, float]:
    """With all that has been accepted."""
    low, high = changes.widened(metric, low, high)
    low, high = baseline.with_accepted(metric, rule, low, high)
    return untransformed(low, rule.transform), untransformed(high, rule.transform)


@kernel(inner=True)
def _recall(band: Any, parameters: Any, ring: Singles, laps: Laps, quarter: int, table: Floats) -> None:
    reach, period = int64(REACH), int64(A_DAY)
    days = seasonality.gather(ring, laps, quarter, reach, period, int64(7), table)
    outvoted = min(OUTVOTED, (days - 1) // 2)
    lowest, low, high = table[0, 0], table[0, outvoted], table[1, days - 1 - outvoted]
    under, over = parameters.fall * low, high + abs(high) * (parameters.rise - 1)
    for day in range(outvoted):  # only a day on which this check would have fired loses its say
        low = min(low, table[0, day]) if table[0, day] >= under else low
        high = max(high, table[1, days - 1 - day]) if table[1, days - 1 - day] <= over else high
    if seasonality.gather(ring, laps, quarter, reach, period, int64(SETTLED), table) == SETTLED:
        low = max(low, table[0, 0])  # a metric that has grown is judged by its latest days
    weekly_low, weekly_high = seasonality.weekly(ring, laps, quarter, reach, table)
    band.quarter, band.top = quarter, np.nan
    band.low, band.lowest, band.high = min(low, weekly_low), min(lowest, weekly_low), max(high, weekly_high)


@kernel(inner=True)
def _top(ring: Singles, laps: Laps, quarter: int, table: Floats) -> float:
    """The highest value of the last three weeks, once the busiest days are outvoted."""
    days, midnight = 0, quarter - quarter % A_DAY
    for first in range(midnight - 20 * A_DAY, midnight, A_DAY):
        low, high = seasonality.extremes(ring, laps, first, first + A_DAY - 1)
        if low <= high:
            blocks.insert(table[1], days, high)
            days += 1
    return float(table[1, days - 1 - min(OUTVOTED, days // 2)]) if days else -np.inf
