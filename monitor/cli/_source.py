"""The options with which `collect` and `watch` choose their samples."""

import functools
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from monitor.cli import _prometheus
from monitor.cli._options import config_option
lazy from monitor.collect import Machine
lazy from monitor.config import load
lazy from monitor.follow import Prometheus

_OF_MACHINE = ("host", "count", "stdout")
_OF_PROMETHEUS = ("since", "match", "queries", "host_label", "delay")


def _duration(text: str) -> float:
    if (value := _prometheus.duration(text)) is None or not 0.1 <= value <= 86400:
        raise ValueError("it should be from 100ms to 1d")
    return value


def source_options(function: Callable[..., None]) -> Callable[..., None]:
    """Passes `config_path` and `source`."""

    @config_option
    @click.option(
        "--interval", type=_duration, metavar="DURATION", help="Time between samples: 10s, or from Prometheus 1m."
    )
    @click.option("--host", help="The name to report under. Without it: this machine's.")
    @click.option("--prometheus", "url", metavar="URL", help="Follow this server, in place of this machine.")
    @_prometheus.query_options
    @click.option(
        "--delay", type=_duration, default="30s", metavar="DURATION", help="How long a scrape may take to be stored."
    )
    @functools.wraps(function)
    def command(config_path: Path | None, interval: float | None, url: str | None, **options: Any) -> None:
        context = click.get_current_context()
        for each in context.command.params:
            given = context.get_parameter_source(each.name or "") is not ParameterSource.DEFAULT
            if given and each.name in (_OF_PROMETHEUS if url is None else _OF_MACHINE):
                raise click.UsageError(f"{each.opts[0]} {'needs' if url is None else 'cannot go with'} --prometheus")
        host, since, match, queries, label, delay = (options.pop(name) for name in ("host", *_OF_PROMETHEUS))
        source: Machine | Prometheus
        if url is None:
            source = Machine(host or socket.gethostname(), interval or 10)
        else:
            start, step = _prometheus.moment(since, load(config_path), "--since"), interval or 60
            own = _prometheus.named(queries, match)
            source = Prometheus(
                _prometheus.client(url), start, _prometheus.step(step, "--interval"), delay, own, match, label
            )
        function(config_path, source, **options)

    return command
