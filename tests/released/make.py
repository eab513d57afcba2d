"""Makes the fixtures of this folder with the release that is checked out in the given folder. See README.md."""

import os
import signal
import sys
import tempfile
import threading
from contextlib import closing
from pathlib import Path

import httpx
import msgspec
from kafka import KafkaAdminClient, TopicPartition

from tests.daemon.rig import Rig, address
from tests.notify.conftest import Endpoint
from tests.released import fleet
from tests.released.fleet import ACCEPTED, DAY, HOUR, SAVED, START, WINDOW
from tests.released.group import FOLDER, Partition, Saved, groups, settings, topics
from tests.support import Broker, consume, outlierd, wait_for

# Small, so that the files are.
METHODS = {
    "autoencoder": [],
    "cnn-lstm": [],
    "dagmm": [],
    "gaussian": [],
    "lof": ["window=200"],
    "multivariate-gaussian": [],
    "svm": ["sample=500"],
    "vae": [],
    "vr-lof": ["sample=200"],
}


def make_files(scratch):
    outlierd("replay", fleet.write(scratch / "history.jsonl", START, SAVED), "--save-state", FOLDER / "replay.state")
    labelled = fleet.write_labelled(scratch / "labelled.csv", START, START + 4 * DAY)
    for method, options in METHODS.items():
        model = FOLDER / "models" / f"{method}.model"
        outlierd("fit", labelled, "--method", method, "--output", model, *(f"--set={each}" for each in options))


def live(rig, hook):
    def command(worker, name, **fields):
        url = f"{address(worker)}/api/commands"
        wait_for(lambda: httpx.post(url, json={"command": name, **fields}, timeout=60, trust_env=False).is_success)

    def work(since, until):
        rig.publish(fleet.records(since, until))
        return rig.drain()

    worker = rig.start()
    incident = [event for event in work(START, ACCEPTED + HOUR // 2) if event.host == "mail"][-1]
    assert incident.event != "resolved"
    command(worker, "accept", host="mail", incident=incident.id)
    command(worker, "maintenance", hosts="d*", start=WINDOW[0], end=WINDOW[1])
    command(worker, "freeze", hosts="cache")
    work(ACCEPTED + HOUR // 2, SAVED - HOUR)
    wait_for(lambda: {"web", "edge"} <= {body["host"] for body in hook.bodies})
    assert worker.stop() == 0  # which takes snapshots

    # Without this, a reader that could not load the snapshots would learn everything again, and pass.
    with closing(KafkaAdminClient(bootstrap_servers=rig.broker)) as admin, rig.cluster() as cluster:
        ends = cluster.ends(cluster.partitions([rig.topic, rig.names.samples]))
        admin.delete_records({TopicPartition(*partition): end for partition, end in ends.items()})

    hook.refusals = [503] * 1000
    worker = rig.start()
    command(worker, "maintenance", hosts="queue", start=WINDOW[0], end=WINDOW[1])
    [undelivered] = {event.id for event in work(SAVED - HOUR, SAVED) if event.host == "api"}
    ledger = lambda: [each.value for each in consume(rig.broker, rig.names.notify) if each.key.decode() == undelivered]  # noqa: E731
    wait_for(lambda: any(msgspec.msgpack.decode(value)["told"] == {"hook": None} for value in ledger()))
    worker.stop(signal.SIGKILL)


def dump(rig):
    with rig.cluster() as cluster, closing(KafkaAdminClient(bootstrap_servers=rig.broker)) as admin:
        partitions = []
        for role, topic in topics(rig).items():
            records = consume(rig.broker, topic)
            for (_, number), end in cluster.ends(cluster.partitions([topic])).items():
                own = [(each.offset, each.key, each.value) for each in records if each.partition == number]
                partitions.append(Partition(role, number, own, end))
        roles = {topic: role for role, topic in topics(rig).items()}
        offsets = {
            role: [(roles[t], n, at.offset, at.metadata) for (t, n), at in admin.list_group_offsets(name)[name].items()]
            for role, name in groups(rig).items()
        }
    (FOLDER / "group.msgpack").write_bytes(msgspec.msgpack.encode(Saved(partitions, offsets)))


def main(release):
    os.environ["PYTHONPATH"] = str(Path(release).resolve())  # for the commands, which are processes of their own
    (FOLDER / "models").mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as name, Broker(Path(name) / "kafka") as broker, Endpoint() as hook:
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        with Rig(broker.address, name, inputs=1, **settings(hook)) as rig:
            live(rig, hook)
            dump(rig)
        make_files(Path(name))


if __name__ == "__main__":
    main(*sys.argv[1:])
