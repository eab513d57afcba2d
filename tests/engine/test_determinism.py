"""A host's results depend on its own samples: not on batches, neighbours, the wire or a restart."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monitor import snapshot
from monitor.config import Config
from monitor.engine.batch import SampleBatch
from monitor.engine.clock import StreamClock
from monitor.engine.scorer import Scorer
from tests.engine.stories import DAY, HOUR, MINUTE, Host, configured, stream

CONFIGS = {"default": Config(), "textbook": configured(preset="textbook")}


@cache
def troubled():
    a = Host("a", 3, 120).spike(DAY).add("memory", 2 * DAY, np.inf, 20)
    b = Host("b", 3, 120, seed=1).spike(1.5 * DAY, HOUR)
    c = Host("c", 3, 300, seed=2, metrics=5).set("metric_4", 0, DAY, np.nan).spike(2.5 * DAY, HOUR)
    c.columns["bytes_total"] = c.columns.pop("traffic").cumsum()
    return stream(a, b.keep(~b.during(2 * DAY, 40 * MINUTE)), c)


def digest(results):
    """Each host's events, and the bytes of each sample's score."""
    events = sorted((event for result in results for event in result.events), key=lambda event: event.host)
    traces = [trace for result in results for trace in result.traces]
    rows = (
        row
        for t in traces
        for row in zip([t.hosts[h] for h in t.host], t.time, map(bytes, t.detector_scores), strict=True)
    )
    return events, sorted(rows)


@cache
def unbroken(preset="default"):
    events, scores = digest([Scorer(CONFIGS[preset]).push(StreamClock().batch(troubled()))])
    assert {(event.kind, event.event) for event in events} >= {("anomaly", "resolved"), ("silence", "resolved")}
    return events, scores


def pieces(cuts):
    edges = [0, *sorted(cuts), len(troubled())]
    return [troubled().take(slice(start, stop)) for start, stop in pairwise(edges)]


cuts = st.lists(st.integers(0, 5000), min_size=1, max_size=12)


@settings(max_examples=10)
@given(cuts, st.integers(1, 4), st.integers(2_000, 100_000))
def test_batches_partitions_and_packing_change_nothing(cuts, partitions, max_bytes):
    clock, scorers, results = StreamClock(), [Scorer(Config()) for _ in range(partitions)], []
    for piece in pieces(cuts):
        for scorer, batch in zip(scorers, clock.batch(piece).split(partitions), strict=True):
            records = list(batch.pack(max_bytes))
            assert max(map(len, records)) <= max_bytes
            results.append(scorer.push(SampleBatch.join([SampleBatch.unpack(record) for record in records])))
    assert digest(results) == unbroken()


@pytest.mark.parametrize("preset", CONFIGS)
@settings(max_examples=8)
@given(cuts)
def test_a_restored_scorer_goes_on_exactly_as_the_original(preset, cuts):
    clock, saved, results = StreamClock(), list(snapshot.encode([])), []
    for piece in pieces(cuts):
        scorer = Scorer(CONFIGS[preset])
        assert scorer.load(snapshot.decode(saved)) == []
        results.append(scorer.push(clock.batch(piece)))
        saved = list(snapshot.encode(scorer.save()))
    assert digest(results) == unbroken(preset)


@settings(max_examples=10)
@given(st.integers(0, 5000), st.integers(1, 1000))
def test_a_router_that_restarts_and_repeats_itself_changes_nothing(crash, repeated):
    scorer = Scorer(Config())
    before = scorer.push(StreamClock().batch(troubled().take(slice(crash))))
    after = scorer.push(StreamClock().batch(troubled().take(slice(max(crash - repeated, 0), None))))
    assert digest([before, after]) == unbroken()


def test_both_indexes_give_the_same_scores():
    config = Config.model_validate({"detectors": {"lof": {"index": "rtree"}}})
    assert digest([Scorer(config).push(StreamClock().batch(troubled()))]) == unbroken()
