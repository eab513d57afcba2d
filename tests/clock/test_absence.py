"""A host that is usually away at this time is not missed."""

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from monitor.commands import Reset
from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.pipeline import Engine
from tests.clock.fleets import DAY, HOUR, MINUTE, sending, silences, stream, told

STEP = 10 * MINUTE


def nights(days):
    return [(day * DAY - 4 * HOUR, day * DAY + 7 * HOUR) for day in range(days + 1)]


def beside_another(days, away, start=0):
    return sending("a", start + days * DAY, STEP, start, away) + sending("b", start + days * DAY, STEP, start)


def paged(rows, **settings):
    """As (day, hour)."""
    return [divmod(time // HOUR, 24) for _, time, what in silences(rows, **settings) if what == "silent"]


def test_three_nights_make_a_habit_and_a_stop_by_day_still_pages():
    away = [*nights(10), (8 * DAY + 11 * HOUR, 8 * DAY + 13 * HOUR)]
    assert paged(beside_another(10, away)) == [(0, 20), (1, 20), (2, 20), (8, 11)]


def test_a_host_that_does_not_come_back_at_its_usual_time_pages():
    assert paged(beside_another(10, [*nights(10), (8 * DAY, 10 * DAY)]))[3:] == [(8, 8)]


def test_a_habit_need_not_be_punctual():
    away = np.array(nights(20)) + np.random.default_rng(0).uniform(-15, 15, (21, 2)) * MINUTE
    assert len(paged(beside_another(20, away.tolist()))) == 3


def test_weekends_are_a_habit_of_the_week():
    weekends = [((7 * week + 5) * DAY, (7 * week + 7) * DAY) for week in range(5)]
    away = [*nights(35), *weekends, (30 * DAY, 31 * DAY)]
    assert paged(beside_another(35, away))[3:] == [(5, 8), (12, 8), (30, 8)]


def test_one_long_outage_is_no_habit():
    assert paged(beside_another(8, [(DAY, 6 * DAY), (6 * DAY + 12 * HOUR, 8 * DAY)])) == [(1, 0), (6, 12)]


def test_the_habit_follows_the_time_zone_when_its_clocks_change():
    zone = ZoneInfo("Europe/Berlin")

    def at(day, hour):
        return int(datetime(2026, 3, day, hour, tzinfo=zone).timestamp() - MONDAY)

    rows = beside_another(10, [(at(day, 20), at(day + 1, 7)) for day in range(21, 31)], at(21, 12))
    assert len(paged(rows, timezone="Europe/Berlin")) == 3
    assert len(paged(rows)) > 3


def test_a_reset_host_has_no_habit():
    engine, rows = Engine(Config()), beside_another(7, nights(7))
    engine.push(stream(row for row in rows if row[0] < 6.5 * DAY))
    engine.apply(Reset("a"))
    assert len(told(engine.push(stream(row for row in rows if row[0] >= 6.5 * DAY)).events)) == 1
