"""A metric's spells of trouble, as the kernels follow them. Each is one finding, and leaves a notice at each edge.

Any check may begin an anomaly or make it worse. One rule ends it, so that "back to normal" always means the same.
"""

from typing import Any, NamedTuple

import numpy as np

from detectors.jit import int64, kernel
from monitor.engine.model import changes, seasonality
from monitor.engine.model.arrays import DAY, HOUR, MINUTE, ModelState, ScoreBuffer, Workspace, record
from monitor.engine.model.baseline import clamp
from monitor.events import Kind

KINDS: tuple[Kind, ...] = ("anomaly", "trend", "data")  # a metric can have one episode of each
ANOMALY, TREND, DATA = range(3)
CHECKS = ("", "surprise", "band", "limit", "trend", "stuck", "missing")
CLOSED, SURPRISE, BAND, LIMIT, CLIMB, STUCK, MISSING = range(7)
INFO, WARNING, CRITICAL = range(3)
NOTHING, REPORTED, RECOVERED, NEW_NORMAL, MUTED, RETIRED, RESET = range(7)

BLIP = 30.0  # seconds: anything briefer is not reported
RELEARN = DAY  # for LOF and the autoencoder, which must see every hour of a new or changed metric
RECORDED_FOR = 3 * DAY  # a longer outage is no weekend, and would soon outvote the habit


class Parameters(NamedTuple):
    calm: float = 23.0  # samples in the usual range that end an anomaly
    often: float = 2.05  # a fading count of earlier episodes, above which they are the metric's way
    often_memory: float = 14 * DAY


EPISODE = record(
    check="i1",  # that last reported it
    severity="i1",
    notice="i1",
    started="f8",
    reported="f8",
    last_raised="f8",
    unacceptable="f8",  # the last time that it was something that must never become normal
    origin="f8",  # the level that it left
    distance="f8",  # how far from there it has settled
    lowest="f8",  # this and the next are in the user's units
    highest="f8",
    # An anomaly never becomes normal while the metric stays beyond these.
    held_below="f8",
    held_above="f8",
)
TALLY = record(count="f8", time="f8")
SPELL = record(since="f8", last="f8")  # of something that comes and goes
FIELDS = record(strayed=SPELL)


@kernel(inner=True, inline=True)
def calm_time(settings: Any, interval: float) -> float:
    return clamp(settings.episodes.calm * interval, min(10 * MINUTE, 180 * interval), max(3 * HOUR, 2 * interval))


@kernel(inner=True, inline=True)
def extend(spell: Any, time: float, calm: float) -> None:
    spell.since, spell.last = spell.since if 0 <= time - spell.last < calm else time, time


@kernel(inner=True, inline=True)
def tally(counted: Any, settings: Any, time: float) -> float:
    return float(counted.count * np.exp(-abs(time - counted.time) / settings.episodes.often_memory))


@kernel(inner=True, inline=True)
def is_often(counted: Any, settings: Any, time: float) -> bool:
    return bool(counted.count > settings.episodes.often and tally(counted, settings, time) > settings.episodes.often)


@kernel(inner=True, inline=True)
def count(counted: Any, settings: Any, time: float) -> None:
    counted.count, counted.time = tally(counted, settings, time) + 1, time


@kernel(inner=True, inline=True)
def report(host: Any, episode: Any, check: int, severity: int, started: float, time: float) -> bool:
    """A check has fired. Returns whether that begins the episode."""
    begins = not episode.check
    if begins:
        episode.started, episode.unacceptable, episode.distance = started, started, np.nan
        episode.lowest = episode.held_above = np.inf
        episode.highest = episode.held_below = -np.inf
    # Trouble that began after the last report is news, unless it is the same coming and going.
    pause = max(HOUR, episode.reported - episode.started)
    anew = started > episode.reported and (check != episode.check or time > episode.reported + pause)
    if begins or severity > episode.severity or (anew and severity > INFO):
        episode.check, episode.severity, episode.reported = check, max(severity, episode.severity), time
        episode.unacceptable = max(episode.unacceptable, started)
        episode.notice, host.news = REPORTED, True
    episode.last_raised = time
    return begins


@kernel(inner=True, inline=True)
def end(host: Any, episode: Any, reason: int) -> None:
    if episode.check:
        episode.notice, host.news = reason, True


@kernel(inner=True)
def end_all(model: ModelState, slot: int, j: int, reason: int) -> None:
    for kind in range(len(KINDS)):
        end(model.hosts[slot], model.episodes[slot, j, kind], reason)


@kernel(inner=True, inline=True)
def follow(model: ModelState, work: Workspace, slot: int, buffer: ScoreBuffer, row: int) -> int:
    """After the checks: end the anomalies that are over. Returns the worst severity among the rest, or -1."""
    settings, time, worst = work.settings[0], buffer.time[row], -1
    calm = calm_time(settings, buffer.interval[row])
    for j in range(len(work.readings)):
        metric, episode = model.metrics[slot, j], model.episodes[slot, j, ANOMALY]
        if work.readings[j].outside > 1:
            extend(metric.strayed, time, calm)
        if episode.check:
            _follow(model, work, slot, j, time, buffer.value[row, j], calm)
            worst = max(worst, episode.severity if episode.notice <= REPORTED else -1)
    return worst


@kernel(inner=True)
def _follow(model: ModelState, work: Workspace, slot: int, j: int, time: float, given: float, calm: float) -> None:
    settings, host, reading = work.settings[0], model.hosts[slot], work.readings[j]
    metric, episode = model.metrics[slot, j], model.episodes[slot, j, ANOMALY]
    if np.isnan(reading.value):
        if time - metric.last_time > settings.retire_after:
            end(host, episode, int64(RETIRED))
        return
    if abs(time - metric.last_time) > calm and not episode.notice:  # a gap does not count towards `accept_after`
        episode.unacceptable += time - metric.last_time
    if np.isnan(episode.distance):
        episode.origin = metric.level  # which says nothing if the level has already followed
        episode.distance = abs(reading.value - metric.level) if reading.outside > 1 else np.inf
    episode.distance = max(episode.distance, abs(metric.level - episode.origin))
    # Until there is a habit, the usual range follows the level, and would follow it into the fault.
    adrift = metric.days < seasonality.SETTLED and not settings.textbook.on
    away = adrift and abs(reading.value - episode.origin) > episode.distance / 2
    if given <= episode.held_below or given >= episode.held_above:
        episode.last_raised = episode.unacceptable = time
        if time - episode.started > settings.accept_after:  # their window goes stale meanwhile
            host.relearn_until = time + RELEARN
    elif away if adrift else reading.outside > 1:
        episode.last_raised = time
    elif episode.last_raised < time:  # it is back, and the level need not trail it
        metric.level = reading.value - reading.carried
    episode.last_raised = min(episode.last_raised, time)
    if episode.last_raised == time:
        episode.lowest, episode.highest = min(episode.lowest, given), max(episode.highest, given)
    if episode.notice:
        return
    settled = abs(time - host.restless.last) >= calm / 2 or time - episode.last_raised >= settings.accept_after
    if time - episode.last_raised >= calm and settled:
        end(host, episode, int64(RECOVERED))
    elif episode.last_raised == time and time - episode.unacceptable >= settings.accept_after and not host.frozen:
        end(host, episode, int64(NEW_NORMAL))
        changes.accept(metric, reading, host.quarter, time - episode.unacceptable)
        host.relearn_until = time + RELEARN


@kernel(inner=True, inline=True)
def is_off_the_record(episode: Any, time: float) -> bool:
    return bool(episode.check and episode.unacceptable == time and time - episode.started > RECORDED_FOR)
