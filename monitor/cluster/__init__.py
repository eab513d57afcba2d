"""Batch work on a Dask cluster. Tasks carry their own input, so a lost worker costs only time."""

import logging
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

lazy import dask
lazy import distributed
lazy from distributed import Client

from monitor.errors import UserError
lazy from monitor.cluster.security import Security

PATIENCE = 120  # seconds to wait for a cluster that has no worker
POLL = 1.0  # seconds between checks that a task's worker is still there

_LOCAL: dict[str, object] = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    # With Dask's own value, glibc returns every freed tensor to the system, and training costs twice as much.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None,
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
}


@dataclass(frozen=True)
class DaskCluster:
    client: Client
    size: int  # the workers that a job is divided for

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """In order, and taking items only a little ahead, so that a long job is never in memory at once."""
        running: deque[Any] = deque()
        for item in items:
            running.append(self.submit(function, item))
            if len(running) > 2 * self.size:
                yield self._result(running.popleft())
        while running:
            yield self._result(running.popleft())

    def submit(self, function: Callable[[Any], Any], item: Any, worker: str | None = None) -> Any:
        # Dask would search a bare list or tuple for tasks, and take a named tuple apart.
        return self.client.submit(_Task(function, item), key=f"outlierd-{uuid.uuid4()}", workers=worker)

    def workers(self) -> list[str]:
        """Their addresses, once there is at least one."""
        try:
            while not (addresses := sorted(self.client.nthreads())):
                self.client.wait_for_workers(1, timeout=PATIENCE)
        except TimeoutError:
            raise UserError(f"the Dask cluster has had no worker for {PATIENCE} s") from None
        return addresses

    def _result(self, future: Any) -> Any:
        while True:
            try:
                return future.result(POLL)
            except TimeoutError:
                self.workers()


@dataclass(frozen=True, eq=False)
class _Task:
    function: Callable[[Any], Any]
    item: Any

    def __call__(self) -> Any:
        return self.function(self.item)


@contextmanager
def connect(workers: int | None = None, scheduler: str | None = None) -> Iterator[DaskCluster]:
    """The scheduler's cluster, or one of `workers` processes on this machine (by default, one for each core)."""
    if not find_spec("distributed"):
        raise UserError("working on a cluster needs Dask: pip install 'outlierd[cluster]'")

    with ExitStack() as stack:
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 GB"}))
        address: Any = scheduler
        if scheduler is None:
            stack.enter_context(dask.config.set(_LOCAL))
            address = stack.enter_context(
                distributed.LocalCluster(
                    n_workers=workers or dask.system.CPU_COUNT,
                    threads_per_worker=1,
                    memory_limit=0,  # at a limit, a worker would pause for good: it has nothing to spill
                    # A worker runs what it is sent, so other users of this machine must be kept out.
                    security=Security.temporary(),  # type: ignore[no-untyped-call]
                    host="127.0.0.1",
                    dashboard_address=None,
                    scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                    local_directory=stack.enter_context(tempfile.TemporaryDirectory(prefix="outlierd-")),
                    silence_logs=logging.CRITICAL,
                )
            )
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise UserError(f"cannot reach the Dask scheduler at {scheduler}: {error}") from None
        try:
            yield DaskCluster(client, workers or len(DaskCluster(client, 0).workers()))
        except (distributed.KilledWorker, CancelledError) as error:
            raise UserError(f"the cluster gave up a task, perhaps for lack of memory: {error}") from None
        except ModuleNotFoundError as error:
            raise UserError(f"every worker needs the same packages as this machine: {error}") from None
