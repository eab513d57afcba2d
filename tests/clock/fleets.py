"""Hosts that send a flat metric, so that presence is all there is to report. Times are seconds from a Monday."""

import numpy as np

from monitor.config import Config
from monitor.demo.simulation import MONDAY
from monitor.engine.pipeline import Engine
from monitor.samples import Layout, Samples

MINUTE, HOUR, DAY = 60, 3600, 86400


def sending(name, stop, step=MINUTE, start=0, away=(), skew=0):
    """(when it arrives, its timestamp, its host) for each sample. `away` lists the (start, stop) of absences."""
    return [(at, at + skew, name) for at in range(start, stop, step) if not any(a <= at < b for a, b in away)]


def fleet(count, stop, **options):
    return [row for number in range(count) for row in sending(f"web-{number}", stop, **options)]


def stream(rows):
    _, time, host = zip(*sorted(rows, key=lambda row: row[0]), strict=True)
    names, layout = np.unique(host, return_inverse=True)
    layouts = [Layout(name, ("cpu",)) for name in names.tolist()]
    return Samples(layouts, layout, MONDAY + np.array(time, np.float64), np.full((len(time), 1), 5.0))


def told(events):
    """(host, time, `silent` or the reason for its end) for each event of a silence."""
    return [
        (event.host, event.time.timestamp() - MONDAY, event.reason or "silent")
        for event in events
        if event.kind == "silence" and event.event != "updated"
    ]


def silences(rows, **settings):
    return told(Engine(Config.model_validate(settings)).push(stream(rows)).events)
