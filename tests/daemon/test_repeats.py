"""The hop from router to scorer is at-least-once, so a batch that comes again must change nothing."""

import random

import pytest

from monitor.config import Config
from monitor.engine.clock import StreamClock
from monitor.engine.scorer import Scorer


def scored(batches):
    scorer = Scorer(Config())
    return [event for batch in batches for event in scorer.push(batch).events]


@pytest.mark.parametrize("age", [2, 30, 200])
def test_parcels_from_a_router_that_was_frozen_change_no_event(fleet, age):
    clock, chance = StreamClock(), random.Random(age)
    batches = [clock.batch(fleet.samples(0, 400))]
    batches += [clock.batch(fleet.samples(tick, tick + 1)) for tick in range(400, 600)]
    mixed = [each for at, new in enumerate(batches) for each in (new, batches[chance.randint(max(at - age, 0), at)])]
    assert "silence" in {event.kind for event in scored(batches)}
    assert scored(mixed) == scored(batches)
