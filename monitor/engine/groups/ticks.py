"""The compiled loop over readings. At the end of each period it takes every group's size and medians."""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import kernel
from monitor.engine.checks import peers
from monitor.engine.groups.arrays import COUNTED, LEAST_MEMBERS, GroupState
from monitor.engine.groups.rollup import PERIOD
from monitor.engine.model.arrays import DAY, HOUR, Records
from monitor.engine.model.seasonality import QUARTER
from monitor.samples import Floats, Rows

RECENT, LASTING = 2 * HOUR, 6 * HOUR
EVIDENCE = 12  # ticks
SHARED = 2.0  # times as much as the rest, the shared part of members' moves shows that they move together


class Workspace(NamedTuple):
    order: Rows  # the series, by column
    starts: Rows  # of each column in `order`
    present: Rows
    numbers: Floats
    times: Floats  # of the ticks that were closed
    medians: Floats  # ticks by columns; NaN where the members are too few, or only share a name


@kernel
def run(state: GroupState, work: Workspace, readings: Records, limit: float) -> tuple[int, int]:
    """Take the readings before `limit`, and close the ticks up to it. Returns how many of each.

    It stops early after a tick that left a notice or filled the workspace.
    """
    clock, taken, ticks = state.clock[0], 0, 0
    while True:
        more = taken < len(readings) and readings[taken].time < limit
        if clock.due and clock.due <= (readings[taken].time if more else limit):
            news = _tick(state, work, clock.due, work.medians[ticks])
            work.times[ticks], clock.closed, clock.due = clock.due, clock.due, 0.0
            ticks += 1
            if news or ticks == len(work.times):
                return taken, ticks
        if not more:
            return taken, ticks
        _take(state, readings[taken])
        taken += 1


@kernel(inner=True, inline=True)
def _take(state: GroupState, reading: Any) -> None:
    clock, series = state.clock[0], state.series[reading.series]
    if reading.until <= clock.closed:
        return
    member = state.members[series.member]
    if reading.time - member.until > member.kept:
        member.born, member.replaces = reading.time, False
    if reading.time - series.until > member.kept:
        series.known, series.offset, series.accepted, series.apart = False, 0.0, 0.0, 0.0
    series.value, series.until, member.until = reading.value, reading.until, reading.until
    clock.due = clock.due or (max(reading.time, clock.closed) // PERIOD + 1) * PERIOD


@kernel(inner=True)
def _tick(state: GroupState, work: Workspace, time: float, medians: Floats) -> bool:
    for group in state.groups:
        group.size = 0
    for member in state.members:
        state.groups[member.group].size += member.until >= time
    for group in state.groups:
        if group.size or group.counted:
            _count(group, time)
    news = False
    for index, column in enumerate(state.columns):
        news |= _compare(state, work, index, time)
        group = state.groups[column.group]
        typical = column.count >= group.least and (group.together or group.declared)
        medians[index] = column.typical if typical else np.nan
    for group in state.groups:
        group.together = False
    for column in state.columns:
        state.groups[column.group].together |= column.together
    return news


@kernel(inner=True, inline=True)
def _count(group: Any, time: float) -> None:
    quarter, size = int(time // QUARTER), min(group.size + 1, 65535)
    for skipped in range(max(group.counted + 1, quarter - COUNTED), quarter + 1):
        group.sizes[skipped % COUNTED] = 0
    group.sizes[quarter % COUNTED] = min(group.sizes[quarter % COUNTED] or size, size)
    group.born = group.born or time
    group.counted, group.last = quarter, time if group.size else group.last


@kernel(inner=True)
def _compare(state: GroupState, work: Workspace, index: int, time: float) -> bool:
    """One metric of one group. Returns whether any member has a notice."""
    column, own, count = state.columns[index], work.order[work.starts[index] : work.starts[index + 1]], 0
    group = state.groups[column.group]
    for number in own:
        if state.series[number].until >= time and not np.isnan(state.series[number].value):
            work.present[count], work.numbers[count] = number, state.series[number].value
            count += 1
    present, numbers = work.present[:count], work.numbers[:count]
    column.count, column.median = count, _median(numbers) if count else np.nan
    column.typical = column.median
    comparable, column.limit = count >= LEAST_MEMBERS and (column.rule.percent or column.median > 0), 0.0
    if comparable:
        middle = peers.scaled(column, column.median)
        for place, number in enumerate(present):
            series = state.series[number]
            series.distance = peers.scaled(column, series.value) - middle
            numbers[place] = abs(series.distance)
        column.limit = peers.limit(column, group, _select(numbers, min(3 * count // 4, count - 2)))
        column.typical = _typical(state, column, present, numbers)
        _follow(state, column, present, numbers, middle)
    news = False
    for number in own:
        series = state.series[number]
        if comparable and count >= peers.LEAST_MEMBERS and series.until >= time and not np.isnan(series.value):
            peers.check(series, state.members[series.member], column, group, time)
        else:
            peers.skip(series, state.members[series.member], group, time)
        news |= series.notice > 0
    return news


@kernel(inner=True)
def _typical(state: GroupState, column: Any, present: Rows, numbers: Floats) -> float:
    """A newcomer's offset starts at 0, so that a bad release shows."""
    for place, number in enumerate(present):
        series = state.series[number]
        numbers[place] = series.distance - series.offset
        series.offset += PERIOD / LASTING * numbers[place]
    shift = _median(numbers)
    return float(max(column.median + shift, 0.0) if column.rule.percent else column.median * np.exp(shift))


@kernel(inner=True)
def _follow(state: GroupState, column: Any, present: Rows, moves: Floats, middle: float) -> None:
    """Learn whether the members move together: whether their moves from their recent means are mostly the same."""
    known = 0
    for number in present:
        if state.series[number].known:
            moves[known] = middle + state.series[number].distance - state.series[number].recent
            known += 1
    shared = _median(moves[:known]) if known else 0.0
    if known >= LEAST_MEMBERS:
        for place in range(known):
            moves[place] = abs(moves[place] - shared)
        # Capped, so that one wild moment proves nothing either way.
        unshared, most = _select(moves[:known], 3 * known // 4), peers.least_distance(column) / 2
        column.ticks += 1
        rate = max(PERIOD / DAY, 1 / column.ticks)
        column.shared += rate * (min(abs(shared), most) ** 2 - column.shared)
        column.unshared += rate * (min(unshared, most) ** 2 - column.unshared)
        needed = (1 / SHARED if column.together else SHARED) * (column.unshared + (most / 20) ** 2)
        column.together = column.ticks >= EVIDENCE and column.shared > needed
    for number in present:
        series = state.series[number]
        if not series.known:
            series.known, series.recent = True, middle + series.distance - shared
        series.recent += PERIOD / RECENT * (middle + series.distance - series.recent)


@kernel(inner=True, inline=True)
def _median(numbers: Floats) -> float:
    upper = _select(numbers, len(numbers) // 2)
    return upper if len(numbers) % 2 else (upper + _select(numbers[: len(numbers) // 2], len(numbers) // 2 - 1)) / 2


@kernel(inner=True)
def _select(numbers: Floats, rank: int) -> float:
    """Hoare's selection, in place, since numba's own allocates. No larger number is left before the one it finds."""
    first, last = 0, len(numbers) - 1
    while first < last:
        pivot, left, right = numbers[rank], first, last
        while left <= right:
            while numbers[left] < pivot:
                left += 1
            while numbers[right] > pivot:
                right -= 1
            if left <= right:
                numbers[left], numbers[right] = numbers[right], numbers[left]
                left, right = left + 1, right - 1
        first, last = left if right < rank else first, right if rank < left else last
    return float(numbers[rank])
