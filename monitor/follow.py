"""A Prometheus server's history and then its news, as native samples on the metrics topic.

The time of the last step that was sent is a committed offset's note, and is committed with the step's samples.
So there is no gap or repeat, whatever fails. Followers of the same queries form a group, in which one works.
"""

import hashlib
import logging
import re
import threading
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import httpx
import numpy as np

from monitor.collect import connected
from monitor.config import Config
from monitor.daemon.delivery import Outbox, Record
from monitor.errors import UserError
from monitor.events import moment
from monitor.files.prometheus import HistoryQuery
from monitor.intake import native
from monitor.kafka import Cluster, CommittedOffset, Topic, TopicPartition
from monitor.samples import Samples

log = logging.getLogger(__name__)

TRANSACTION = 2000  # samples, or one whole step: few enough to be sent long before it times out
LONGEST_POLL = 1.0
RETRY_AFTER, COMPLAIN_EVERY = 10.0, 60.0


@dataclass(frozen=True)
class Prometheus:
    client: httpx.Client
    since: float  # where a new follower starts
    step: float
    delay: float  # a step is asked for once it is so old, since a scrape is stored only when it has ended
    queries: Mapping[str, str]
    match: str
    host_label: str | None

    @property
    def name(self) -> str:
        """It changes with what is asked of which server, and not with the login."""
        url = self.client.base_url
        asked = url.host, url.port, url.path.strip("/"), self.client.headers.get("X-Scope-OrgID")
        digest = hashlib.sha256(repr((*asked, sorted(self.queries.items()), self.match, self.host_label)).encode())
        return f"prometheus-{re.sub(r'[^a-z0-9]', '-', url.host)[:40]}-{digest.hexdigest()[:8]}"

    def send(self, config: Config, stop: threading.Event) -> None:
        connected(config.kafka, _Follower(self, config, stop).work, stop)


class _Follower:
    def __init__(self, source: Prometheus, config: Config, stop: threading.Event) -> None:
        self._source, self._kafka, self._stop = source, config.kafka, stop
        self._query = HistoryQuery.of(
            source.client, config.input, source.step, source.queries, source.match, source.host_label
        )
        self._tp = (config.kafka.metrics_topics[0], 0)
        self._sent: float | None = None  # the last step's time
        self._pieces: Iterator[Samples] | None = None  # while this is the group's follower
        self._due = 0.0

    def work(self, cluster: Cluster) -> None:
        topic, self._pieces = self._tp[0], None
        cluster.create([Topic(topic)])
        outbox = Outbox(cluster)
        member = cluster.member(f"{self._kafka.group}.{self._source.name}", [topic], self._begin, whole=True)
        while not self._stop.is_set():
            member.poll(min(max(self._due - time.monotonic(), 0), LONGEST_POLL) if self._pieces else LONGEST_POLL)
            if not (member.settled and self._pieces and time.monotonic() >= self._due):
                continue
            if len(samples := next(self._pieces)) and not self._stop.is_set():
                keys = [each.host.encode() for each in samples.layouts]
                rows = zip(native.encode(samples), samples.layout.tolist(), strict=True)
                last = float(samples.time[-1])
                committed = CommittedOffset(cluster.ends([self._tp])[self._tp], repr(last))
                outbox.commit((Record(topic, row, keys[at]) for row, at in rows), [], {self._tp: committed}, member)
                self._sent = last

    def _begin(self, commits: dict[TopicPartition, CommittedOffset | None]) -> dict[TopicPartition, None]:
        """It reads nothing from the topic."""
        committed = commits.get(self._tp)
        self._sent = float(committed.note) if committed and committed.note else None
        self._pieces, self._due = self._fetch() if self._tp in commits else None, 0.0
        if self._pieces:
            start = moment(self._start())
            log.info("following Prometheus at %s from %s UTC", self._query.server, f"{start:%Y-%m-%d %H:%M:%S}")
        else:
            log.info("another collector is following Prometheus at %s; standing by", self._query.server)
        return {}

    def _start(self) -> float:
        step = self._source.step
        return (self._source.since if self._sent is None else self._sent + step + 0.001) // step * step

    def _fetch(self) -> Iterator[Samples]:
        """Without end. An empty piece gives the caller its turn, and `_due` says when to go on."""
        source, complained = self._source, None
        while True:
            try:
                # By the server's clock: asked about its future, it would repeat its latest values.
                asked, until = time.monotonic(), self._query.now() - source.delay
                if self._start() <= until:
                    for page, _ in self._query.pages(self._start() + 0.001, until + 0.001):
                        yield from _in_whole_steps(page)
            except UserError as error:
                if self._sent is None:  # it has never worked, so the address or a query is wrong
                    raise
                if complained is None or time.monotonic() > complained + COMPLAIN_EVERY:
                    log.warning("%s; trying again", error)
                    complained = time.monotonic()
                self._due = time.monotonic() + min(source.step, RETRY_AFTER)
            else:
                if complained is not None:
                    log.info("Prometheus answers again")
                self._due, complained = asked + source.step - until % source.step, None
            yield Samples.of([])


def _in_whole_steps(page: Samples) -> Iterator[Samples]:
    """A page is in time order. Even an empty one gives a piece."""
    starts = np.unique([0, *page.time.searchsorted(page.time[::TRANSACTION])]).tolist()
    return (page.take(slice(start, end)) for start, end in zip(starts, [*starts[1:], None], strict=True))
