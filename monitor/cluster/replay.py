"""Replay split by host: this process reads, routes and groups, and each worker keeps the scorer of some hosts."""

import heapq
import logging
import pickle
import tempfile
import uuid
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from monitor.cluster import POLL, DaskCluster
from monitor.commands import Command
from monitor.config import Config
from monitor.engine.batch import SampleBatch, partition_of
from monitor.engine.groups.rollup import Progress
from monitor.engine.pipeline import Engine
from monitor.engine.results import Result, State
from monitor.engine.scorer import Scorer
from monitor.errors import UserError
from monitor.samples import Rows, Samples

TASK_NUMBERS = 400_000  # values for each worker in a round: most of a second's work, beside a round trip of 10 ms
AHEAD = 2  # rounds that are read before the first of them is back
MAX_LOSSES = 3  # in a row, for one step

Step = Callable[[Scorer], Any]

log = logging.getLogger(__name__)

_held: dict[str, tuple[int, Scorer]] = {}  # on a worker: each shard's scorer, and how many steps it has taken


def replay(
    engine: Engine,
    config: Config,
    batches: Iterable[Samples | Command],
    cluster: DaskCluster | None,
    bands: bool,
    state: bool,
) -> Generator[tuple[Samples, Result]]:
    """Each batch with what `engine.push` gives for it, and each command's events with no samples.

    On a cluster, traces have values and usual ranges only with `bands`, and the engine ends up with what was learned
    only with `state`.
    """
    if cluster is None:
        for each in batches:
            if isinstance(each, Samples):
                yield each, engine.push(each)
            elif events := engine.apply(each):
                yield Samples.of([]), Result(events)
    else:
        yield from _on_cluster(engine, config, batches, cluster, bands, state)
    if not state and (events := engine.finish()):  # saved state holds them for whoever goes on from it
        yield Samples.of([]), Result(events)


def _on_cluster(
    engine: Engine, config: Config, batches: Iterable[Samples | Command], cluster: DaskCluster, bands: bool, state: bool
) -> Generator[tuple[Samples, Result]]:
    config.detectors.saved_models  # noqa: B018 (read here, so that they travel with the configuration)
    with ExitStack() as stack:
        shards = [stack.enter_context(closing(_Shard(cluster, config, number))) for number in range(cluster.size)]
        own, *hosts = engine.scorer.save()
        for number, shard in enumerate(shards if hosts else ()):
            mine = [each for each in hosts if partition_of(each.host or "", len(shards)) == number]
            shard.submit(partial(Scorer.load, states=[own, *mine])).result()
        del hosts

        pending: deque[tuple[list[Samples], list[Future[Any]]]] = deque()
        for group in _rounds(batches, TASK_NUMBERS * len(shards)):
            if not isinstance(group, list):
                while pending:
                    yield from _merge(engine, *pending.popleft())
                yield from _command(engine, group, shards)
                continue
            pieces = zip(*(engine.clock.batch(samples).split(len(shards)) for samples in group), strict=True)
            steps = (partial(_push, own, bands) for own in pieces)
            pending.append((group, [shard.submit(step) for shard, step in zip(shards, steps, strict=True)]))
            if len(pending) > AHEAD:
                yield from _merge(engine, *pending.popleft())
        while pending:
            yield from _merge(engine, *pending.popleft())

        if state:
            engine.scorer = Scorer(config)
            for shard in shards:
                engine.scorer.load(shard.submit(_save).result())


def _command(engine: Engine, command: Command, shards: list[_Shard]) -> Iterator[tuple[Samples, Result]]:
    own = engine.fleet.group(engine.groups.apply(command), 0)
    [(none, result)] = _merge(engine, [Samples.of([])], [each.submit(partial(_apply, command)) for each in shards])
    if events := own + result.events:
        yield none, Result(events)


def _rounds(batches: Iterable[Samples | Command], numbers: int) -> Iterator[list[Samples] | Command]:
    group: list[Samples] = []
    for samples in batches:
        if not isinstance(samples, Samples):
            yield from [group, samples] if group else [samples]
            group = []
            continue
        group.append(samples)
        if sum(each.values.size for each in group) >= numbers:
            yield group
            group = []
    if group:
        yield group


def _merge(engine: Engine, group: list[Samples], futures: list[Future[Any]]) -> Iterator[tuple[Samples, Result]]:
    for samples, *answers in zip(group, *(future.result() for future in futures), strict=True):
        results, populations = zip(*answers, strict=True)
        place = {each.host: index for index, each in enumerate(samples.layouts)}
        home: Rows = np.array([partition_of(each.host, len(futures)) for each in samples.layouts])[samples.layout]
        events = heapq.merge(*(each.events for each in results), key=lambda e: (e.time, place.get(e.host, -1)))
        traces = []
        for number, result in enumerate(results):
            rows = np.flatnonzero(home == number)
            traces += [replace(trace, row=rows[trace.row]) for trace in result.traces]
        dropped = sum((each.dropped for each in results), Counter[str]())
        progress = Progress(
            [rollups for each in results for rollups in each.progress.rollups],
            min(each.progress.watermark or 0.0 for each in results),
            results[0].progress.clock,
        )
        grouped = engine.fleet.group(engine.groups.push(0, events, progress), sum(populations))
        yield samples, Result(grouped, traces, dropped)


class _Shard:
    """A scorer on some worker. Its steps are logged on this machine's disk, to rebuild it if that worker is lost."""

    def __init__(self, cluster: DaskCluster, config: Config, number: int) -> None:
        self._cluster, self._config, self._number = cluster, config, number
        self._name, self._worker = uuid.uuid4().hex, self._choose()
        self._log, self._sizes = tempfile.TemporaryFile(prefix="outlierd-"), list[int]()  # noqa: SIM115
        self._thread, self._closed = ThreadPoolExecutor(1), False

    def submit(self, step: Step) -> Future[Any]:
        return self._thread.submit(self._take, step)

    def close(self) -> None:
        self._closed = True
        self._thread.shutdown(cancel_futures=True)
        self._log.close()
        with suppress(OSError):  # the worker may be gone
            self._cluster.client.run(_forget, self._name, workers=[self._worker], on_error="ignore")

    def _choose(self) -> str:
        workers = self._cluster.workers()
        return workers[self._number % len(workers)]

    def _take(self, step: Step) -> Any:
        self._sizes.append(self._log.write(packed := pickle.dumps(step, pickle.HIGHEST_PROTOCOL)))
        with suppress(_Lost):
            return self._run(len(self._sizes) - 1, packed)
        for _ in range(MAX_LOSSES):
            if self._closed:
                break
            log.warning("the worker %s was lost; its hosts are being scored again", self._worker)
            self._worker = self._choose()
            self._log.seek(0)
            with suppress(_Lost):
                for count, size in enumerate(self._sizes):
                    answer = self._run(count, self._log.read(size))
                return answer
        self._closed = True
        raise UserError("workers keep being lost on the same hosts, perhaps for lack of memory: use more of them")

    def _run(self, count: int, step: bytes) -> Any:
        future = self._cluster.submit(partial(_advance, self._name, self._config, count), step, self._worker)
        while not self._closed:
            try:
                return future.result(POLL)
            except TimeoutError:
                if self._worker not in self._cluster.workers():
                    break
        raise _Lost


class _Lost(Exception):
    """The scorer is not where, or as, it was left."""


def _advance(name: str, config: Config, count: int, step: bytes) -> Any:
    taken, scorer = _held.pop(name, (0, None)) if count else (0, Scorer(config))
    if scorer is None or taken != count:
        raise _Lost
    answer = pickle.loads(step)(scorer)
    _held[name] = count + 1, scorer
    return answer


def _forget(name: str) -> None:
    _held.pop(name, None)


def _push(batches: Iterable[SampleBatch], bands: bool, scorer: Scorer) -> list[tuple[Result, int]]:
    answers = [(scorer.push(batch), scorer.population) for batch in batches]
    for result, _ in answers if not bands else ():
        none = np.empty((0, 0))
        result.traces = [replace(trace, value=none, expected=none, low=none, high=none) for trace in result.traces]
    return answers


def _apply(command: Command, scorer: Scorer) -> list[tuple[Result, int]]:
    return [(Result(scorer.apply(command), progress=scorer.progress), scorer.population)]


def _save(scorer: Scorer) -> list[State]:
    return list(scorer.save())
