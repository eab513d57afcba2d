"""The odd one out: a member that stays far from the median of peers that move together.

Percentages are compared in points, and other metrics as logarithms of their ratio.
"""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import kernel
from monitor.engine.groups.rollup import PERIOD
from monitor.engine.model.arrays import DAY, HOUR, MINUTE
from monitor.engine.model.baseline import clamp, counts
from monitor.engine.model.episodes import MUTED, NEW_NORMAL, RECOVERED, REPORTED, RETIRED

CHECK = "peers"
LEAST_MEMBERS = 4
ZERO = 1e-3  # of the median, in place of anything less, so that it has a logarithm
GROWTH = 1.5  # times its accepted distance that a member may go, since the distance varies with the load


class Parameters(NamedTuple):
    points: float = 15.0
    ratio: float = 2.0
    deviations: float = 4.0  # times the distance within which three quarters of the members are
    wait: float = 15 * MINUTE


PARAMETERS = Parameters()


@kernel(inner=True, inline=True)
def scaled(column: Any, value: float) -> float:
    return float(value if column.rule.percent else np.log(max(value, ZERO * column.median)))


@kernel(inner=True, inline=True)
def least_distance(column: Any) -> float:
    return PARAMETERS.points if column.rule.percent else float(np.log(PARAMETERS.ratio))


@kernel(inner=True, inline=True)
def limit(column: Any, group: Any, spread: float) -> float:
    return float(max(least_distance(column), PARAMETERS.deviations * spread) * max(group.threshold, 1.0))


@kernel(inner=True)
def check(series: Any, member: Any, column: Any, group: Any, time: float) -> None:
    """For a member that has a value at this tick."""
    distance, accepted = series.distance, GROWTH * series.accepted
    beyond = distance - max(min(accepted, 0.0), min(distance, max(accepted, 0.0)))
    matters = counts(column.rule, series.value - column.median) and not (column.rule.percent and distance < 0)
    odd = matters and group.together and abs(beyond) > column.limit / (2 if series.odd_since else 1)
    series.apart += PERIOD / clamp(time - member.born, PERIOD, DAY) * (odd - series.apart)
    series.odd_since, series.last_odd = (series.odd_since or time, time) if odd else (0.0, series.last_odd)
    if distance * accepted > accepted**2 / 4:
        series.last_away = time
    elif time - series.last_away > 8 * DAY:
        series.accepted = 0.0

    if not series.reported:
        # A member may have jobs of its own. Its own checks see a sudden change, unless it has only just joined.
        newcomer = time - member.born < min(DAY, member.born - group.born)
        started = time - member.born > PARAMETERS.wait  # a process is often busy at first
        wait = PERIOD if started and abs(beyond) > 2 * column.limit else PARAMETERS.wait
        if odd and time - series.odd_since >= wait and (newcomer or series.apart > 0.5):
            series.reported, series.notice = time, REPORTED
    elif time - series.last_odd >= PARAMETERS.wait:
        series.notice = RECOVERED if abs(distance) < column.limit else NEW_NORMAL
    elif time - series.reported >= group.accept_after:
        series.notice = NEW_NORMAL


@kernel(inner=True, inline=True)
def skip(series: Any, member: Any, group: Any, time: float) -> None:
    """For a member that cannot be compared at this tick."""
    series.odd_since = 0.0
    if series.reported and time - series.last_odd > HOUR:
        present = member.until >= time
        series.notice = RETIRED if not present or group.size < LEAST_MEMBERS else MUTED
