"""A replay as one HTML file: the live page's code, with the API's answers packed inside."""

import base64
import gzip
import hashlib
import html
from collections import defaultdict
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from monitor.atomic import replacing
from monitor.config import Config
from monitor.engine.results import Result, Verdict
from monitor.learn.evaluation import Evaluation
from monitor.learn.measures import TITLES
from monitor.samples import MAX_TIME, Samples
from monitor.terminal import printable
from monitor.web import listing, views
from monitor.web.history import COUNT, SCORE, VERDICT, Chart, History
from monitor.web.incidents import Incident, Incidents

STATIC = Path(__file__).with_name("static")
STYLES = ("uplot.min.css", "page.css")
SCRIPTS = (
    "uplot.min.js",
    "text.js",
    "charts.js",
    "tables.js",
    "verdict.js",
    "inspector.js",
    "host.js",
    "router.js",
    "report.js",
)
LEAST_ROWS = 40

PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>{title}</title>
<link rel="icon" href="data:image/svg+xml;base64,{icon}">
<style>{style}</style>
<body>
<noscript>This report needs JavaScript.</noscript>
<script id="packed" type="application/json">{packed}</script>
<script>{script}</script>
</html>
"""


class Report:
    """Give it every batch with its result, then write it. The charts' memory does not grow with the input's length."""

    def __init__(self, config: Config, title: str) -> None:
        self._timezone, self._title = config.timezone, printable(title)
        self._history, self._incidents, self._evaluation = History(LEAST_ROWS), Incidents(), Evaluation()
        self._first, self._last = MAX_TIME, 0.0
        self._peaks: dict[str, float] = {}  # each anomaly's highest score, which its events may never tell

    def add(self, samples: Samples, result: Result) -> None:
        for trace in result.traces:
            self._history.record(trace)
            self._first, self._last = trace.time.min(initial=self._first), trace.time.max(initial=self._last)
        self._incidents.note(result.events)
        self._note_peaks(result)
        if samples.truth is not None:
            self._evaluation.add(samples, result)

    def write(self, path: Path) -> None:
        with replacing(path) as file:
            file.write(self.html().encode())

    def html(self) -> str:
        hosts, charts = [], {}
        for name in self._history.hosts:
            if chart := self._history.chart(name):
                hosts.append(_summary(name, chart))
                charts[name] = _pack(views.chart_view(chart))
        overview = {
            "title": self._title,
            "timezone": self._timezone,
            "first": float(self._first),
            "clock": float(self._last),
            "hosts": hosts,
            "incidents": listing.listed(listing.with_members(self._incidents.all()), None),
            "peaks": self._peaks,
            "quality": self._quality() if self._evaluation.labelled else None,
        }
        script = "\n".join((STATIC / name).read_text("utf-8") for name in SCRIPTS)
        return PAGE.format(
            title=html.escape(f"{self._title} · outlierd"),
            icon=_base64((STATIC / "icon.svg").read_bytes()),
            style="\n".join((STATIC / name).read_text("utf-8") for name in STYLES),
            # Nothing but base64, so no name in the data can end the element.
            packed=msgspec.json.encode({"overview": _pack(overview), "charts": list(charts.values())}).decode(),
            digest=_base64(hashlib.sha256(script.encode()).digest()),
            script=script,
        )

    def _note_peaks(self, result: Result) -> None:
        anomalies = defaultdict[str | None, list[Incident]](list)
        for name in {*self._incidents.open, *(event.id for event in result.events)}:
            if (incident := self._incidents.get(name)) and incident.kind == "anomaly":
                anomalies[incident.host].append(incident)
                self._peaks[name] = max(self._peaks.get(name, 0.0), incident.score)
        for trace in result.traces:
            for number, host in enumerate(trace.hosts):
                for each in anomalies.get(host, ()):
                    end = each.resolved_at.timestamp() if each.resolved_at else MAX_TIME
                    own = (trace.host == number) & (each.started_at.timestamp() <= trace.time) & (trace.time < end)
                    self._peaks[each.id] = float(np.fmax.reduce(trace.score[own], initial=self._peaks[each.id]))

    def _quality(self) -> dict[str, Any]:
        """The measure "Pages" counts only those on labelled rows, so beside the count of all it would mislead."""
        found = self._evaluation.measures()
        outcomes = {"Missed": found["incidents"] - found["caught"], "False pages": found["pages"] - found["caught"]}
        return {
            "measures": [
                each
                for name in found
                for each in (outcomes.items() if name == "pages" else [(TITLES[name], found[name])])
            ],
            "labelled": [each._asdict() for each in self._evaluation.incidents()],
            "misses": [each._asdict() for each in self._evaluation.misses()],
        }


def _summary(name: str, chart: Chart) -> dict[str, Any]:
    scores = chart.cells[:, SCORE].astype(float)
    seen = chart.cells[:, COUNT].cumsum(dtype=float)
    stretches = np.unique(np.searchsorted(seen, np.linspace(0, seen[-1], views.SPARK_POINTS, endpoint=False), "right"))
    return {
        "name": name,
        "state": "warming" if chart.cells[-1, VERDICT] == Verdict.WARMING else None,
        "samples": int(seen[-1]),
        "score": float(np.fmax.reduce(scores)),
        "threshold": chart.threshold,
        "recent": (np.fmax.reduceat(scores, stretches) / chart.threshold).round(2).tolist(),
    }


def _pack(content: object) -> str:
    return _base64(gzip.compress(msgspec.json.encode(content), compresslevel=4, mtime=0))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
