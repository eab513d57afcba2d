"""However a host is spread over partitions, and however they are read, its samples come out in one order."""

import itertools
import json
import random

import pytest

from benchmarks import agents
from monitor import intake as module
from monitor.config import Config
from monitor.intake import Intake
from tests.intake.feeding import ONE, by_host, rows, scatter, sent, unevenly

pytestmark = pytest.mark.usefixtures("small_buffers")

TWO = ("metrics", 1)


def sample(time, host="a"):
    return json.dumps({"timestamp": agents.START + time, "host": host, "cpu": 1}).encode()


def merged(partitions, seed=0):
    return list(itertools.chain.from_iterable(unevenly(Intake(Config(), partitions), partitions, seed)))


@pytest.mark.parametrize(("hosts", "run"), [(1, 1), (1, 150), (3, 40), (60, 1), (60, 500)])
def test_scattered_input_comes_out_as_keyed_input_does(hosts, run):
    records = sent(agents.native, agents.readings(hosts, 9000 // hosts))
    found = merged(scatter(records, 4, run=run))
    assert by_host(found) == by_host(rows(records))
    assert [time for time, _, _ in found] == sorted(time for time, _, _ in found)


def test_the_order_of_the_whole_fleet_does_not_depend_on_the_reading():
    records = sent(agents.native, agents.readings(30, 100))
    assert merged(scatter(records, 3, seed=1), seed=1) == merged(scatter(records, 5, seed=2), seed=2)


@pytest.mark.parametrize("skew", [-86400, -600, 600, 86400])
def test_a_host_with_a_wrong_clock_keeps_its_order_and_its_place_among_the_others(skew):
    readings = [agents.shifted(each, skew * (each.host == "web-3")) for each in agents.readings(10, 900)]
    records = sent(agents.native, readings)
    found = merged(scatter(records, 3))
    assert by_host(found) == by_host(rows(records))
    places = [place for place, (_, host, _) in enumerate(found) if host == "web-3"]
    assert max(abs(place - 10 * tick) for tick, place in enumerate(places)) < 400


def test_hosts_that_send_in_delayed_batches_keep_their_order():
    readings = agents.readings(40, 200, interval=1)
    readings.sort(key=lambda each: each.time + (int(each.host[4:]) - each.time) % 10)  # at each host's next flush
    records = sent(agents.native, readings)
    assert by_host(merged(scatter(records, 4))) == by_host(rows(records))


@pytest.mark.parametrize("stray", [-(10**9), 10**9])
def test_a_stray_timestamp_holds_nothing_back(stray):
    records = [sample(stray if tick == 500 else 10 * tick) for tick in range(6000)]
    partitions = scatter(records, 3)
    intake = Intake(Config(), partitions)
    found = []
    for tp, values in partitions.items():
        intake.add(tp, range(len(values)), values)
        found += [time - agents.START for time, _, _ in intake.take()]
    found += [time - agents.START for time, _, _ in intake.take([("metrics", 2)])]
    assert stray in found
    found.remove(stray)
    assert len(found) > 5000
    assert found == [10 * tick for tick in range(len(found) + 1) if tick != 500]
    assert min(intake.resume_offsets().values()) > 1500


def test_a_keyed_host_keeps_the_order_it_was_sent_in_with_repeats_and_swaps():
    ticks = list(range(2000))
    ticks[100:102], ticks[700:700], ticks[900] = [101, 100], range(680, 700), 10**7
    partitions = {ONE: [sample(10 * tick) for tick in ticks], TWO: [sample(10 * tick, "b") for tick in range(2000)]}
    assert by_host(merged(partitions)) == by_host(rows(partitions[ONE] + partitions[TWO]))


def test_one_stream_passes_straight_through():
    intake = Intake(Config(), [ONE])
    intake.add(ONE, [7, 9], [sample(10), sample(0)])
    assert [time - agents.START for time, _, _ in intake.take()] == [10, 0]
    assert intake.resume_offsets() == {ONE: 10}


def test_an_unread_partition_is_waited_for_until_it_is_idle():
    intake = Intake(Config(), [ONE, TWO])
    intake.add(ONE, range(500), [sample(10 * tick) for tick in range(500)])
    assert not len(intake.take([ONE]))
    assert intake.resume_offsets() == {ONE: 0}
    assert len(intake.take([ONE, TWO])) == 500
    assert intake.resume_offsets() == {ONE: 500}


def test_live_samples_wait_a_moment_whatever_their_clocks_say():
    intake, delays = Intake(Config(), [ONE, TWO]), []
    for step in range(100):
        now = 1000 + step / 4
        intake.add(ONE, [step], [sample(step + 86400)])
        intake.add(TWO, [step], [sample(step, "b")])
        delays += [(step - (time - agents.START) % 86400) / 4 for time, _, _ in intake.take((), [ONE, TWO], now)]
    assert len(delays) > 170
    assert 1 <= min(delays) <= max(delays) <= 4


def test_a_live_row_does_not_overtake_an_older_one_that_was_read_a_moment_later():
    intake, found = Intake(Config(), [ONE, TWO]), []
    for now in range(100):
        intake.add(ONE, range(10 * now, 10 * now + 10), [sample(60 * (10 * now + tick + 5)) for tick in range(10)])
        intake.add(TWO, range(10 * now, 10 * now + 10), [sample(60 * (10 * now + tick), "b") for tick in range(10)])
        found += [time for time, _, _ in intake.take((), [ONE, TWO], now)]
    assert len(found) > 1900
    assert found == sorted(found)


def test_a_partition_far_ahead_is_paused_and_then_resumed():
    intake = Intake(Config(), [ONE, TWO])
    intake.add(ONE, range(3000), [sample(10 * tick) for tick in range(3000)])
    intake.take()
    assert intake.ahead() == {ONE}
    intake.add(TWO, range(4000), [sample(10 * tick, "b") for tick in range(4000)])
    assert len(intake.take()) > 5000
    assert ONE not in intake.ahead()


def test_a_busy_partition_with_no_samples_does_not_keep_the_others_paused():
    intake = Intake(Config(), [ONE, TWO])
    intake.add(ONE, range(3000), [sample(10 * tick) for tick in range(3000)])
    intake.add(TWO, [0], [b"junk"])
    intake.take()
    assert len(intake.take(at_end=[TWO])) > 2500
    assert not intake.ahead()


def test_memory_is_bounded_even_if_nothing_is_paused():
    intake, taken = Intake(Config(), [ONE, TWO]), 0
    for start in range(0, 60_000, 1000):
        intake.add(ONE, range(start, start + 1000), [sample(tick) for tick in range(start, start + 1000)])
        taken += len(intake.take())
        assert (start + 1000 - taken) * 80 < 3 * module.BUDGET


def test_reading_again_from_the_resume_offsets_loses_nothing():
    partitions = scatter(sent(agents.native, agents.readings(5, 800)), 3)
    whole = merged(partitions)
    for seed in range(4):
        intake = Intake(Config(), partitions)
        first = list(
            itertools.chain(*itertools.islice(unevenly(intake, partitions, seed), random.Random(seed).randint(18, 26)))
        )
        again = list(
            itertools.chain(*unevenly(Intake(Config(), partitions), partitions, begin=intake.resume_offsets()))
        )
        assert first == whole[: len(first)]
        assert again[len(first) - len(whole) :] == whole[len(first) :]
