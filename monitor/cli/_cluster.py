"""What the commands that can spread their work share."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import click

lazy from monitor.cluster import DaskCluster, connect

_workers = click.option(
    "--workers", type=click.IntRange(1), help="Divide the work among this many Dask workers, by default local ones."
)
_scheduler = click.option("--scheduler", metavar="ADDRESS", help="Use the workers of this Dask scheduler.")


def cluster_options[F: Callable[..., Any]](command: F) -> F:
    return _workers(_scheduler(command))


def cluster_for(workers: int | None, scheduler: str | None) -> AbstractContextManager[DaskCluster | None]:
    """None when neither option is given."""
    if not (workers or scheduler):
        return nullcontext()

    return connect(workers, scheduler)
