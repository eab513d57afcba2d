from monitor.daemon.progress import Backlog, StallDetector


def looks(*moments):
    """The problem at each look, a minute apart. A moment is a reader's backlog, the records read, and those scored."""
    detector = StallDetector(limit=90)
    return [
        (detector.look(60 * minute, {"input": Backlog(*backlog)}, read, scored, patience=150) or "")[:14]
        for minute, (backlog, read, scored) in enumerate(moments)
    ]


def test_a_reader_that_stands_still_before_waiting_records_is_stalled_until_it_moves():
    assert looks(*[((5, 1), 5, 1)] * 3, ((6, 900), 6, 2)) == ["", "", "records are wa", ""]


def test_a_backlog_that_is_being_read_and_an_idle_feed_are_not():
    assert not any(looks(*(((n, 1000), n, n) for n in range(9)), *[((9, 0), 9, 9)] * 9))


def test_records_that_give_no_score_are_a_problem_only_if_they_keep_coming():
    assert looks(*(((n, 0), n, 0) for n in range(5)), ((5, 0), 5, 1)) == ["", "", "", "", "records arrive", ""]
    assert not any(looks(((0, 0), 0, 0), *[((1, 0), 1, 0)] * 9))
