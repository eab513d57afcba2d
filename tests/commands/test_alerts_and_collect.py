import os
import pty
import signal
import subprocess
import sys
import time

from msgspec.structs import replace

from monitor.events import decode, encode, moment
from tests.incidents import incident
from tests.support import (
    OUTLIERD,
    ROOT,
    Process,
    create_topic,
    free_port,
    outlierd,
    produce,
    unique,
    write_config,
)


def test_alerts_are_json_in_a_pipe_and_harmless_text_on_a_terminal(broker, tmp_path):
    topic, events = create_topic(broker), incident("web\x1b]0;x\x07\n\u202e1", 0, 60)
    produce(broker, topic, [encode(events[0]), b"junk", encode(events[1])])
    path = write_config(tmp_path, kafka={"brokers": [broker], "alerts_topic": topic})
    piped = outlierd("alerts", "--no-follow", "--config", path)
    assert [decode(line) for line in piped.stdout.split("\n")[:-1]] == events
    assert "offset 1 is not an event" in piped.stderr

    screen, terminal = pty.openpty()
    subprocess.run(
        [OUTLIERD, "alerts", "--no-follow"], stdout=terminal, cwd=tmp_path, env={"NO_COLOR": "1"}, check=True
    )
    os.close(terminal)
    with os.fdopen(screen) as shown:
        assert [shown.readline(), shown.readline()] == [
            "2026-01-05 10:00:00 UTC  critical  anomaly  cpu is 98% on web\\x1b]0;x\\x07\\n\\u202e1\n",
            "2026-01-05 10:01:00 UTC  resolved  anomaly  cpu is 98% on web\\x1b]0;x\\x07\\n\\u202e1 (recovered)\n",
        ]


def test_alerts_waits_for_the_topic_and_follows_it(broker, tmp_path):
    topic, [event] = unique(), incident("a", 0)
    path = write_config(tmp_path, kafka={"brokers": [broker], "alerts_topic": topic})
    with Process(OUTLIERD, "alerts", "--no-history", "--config", path, log=tmp_path / "log") as alerts:
        alerts.wait_for(lambda: "does not exist yet" in alerts.log)
        produce(broker, create_topic(broker, topic), [encode(event)])
        assert decode(alerts.wait_for(lambda: alerts.output)) == event
        assert alerts.stop(signal.SIGINT) == 0


def test_the_example_consumer_tells_news_from_history_and_sees_each_page_end(broker, tmp_path):
    topic, now = create_topic(broker), time.time()
    opened, resolved = incident("new", 0, 1, start=now)
    events = [
        *incident("old", 0),
        *incident("member", 0, 1, start=now, parent="p"),
        opened,
        replace(resolved, parent="p"),
    ]
    produce(broker, topic, [encode(replace(event, emitted_at=moment(now))) for event in events])
    with Process(sys.executable, ROOT / "docs/examples/consumer.py", broker, topic, log=tmp_path / "log") as example:
        example.wait_for(lambda: "resolved" in example.output)
    assert example.output.splitlines() == [
        "history opened 'cpu is 98% on old'",
        "NEWS opened 'cpu is 98% on new'",
        "NEWS resolved 'cpu is 98% on new'",
    ]


def test_collect_says_what_it_could_not_send(tmp_path):
    path = write_config(tmp_path, kafka={"brokers": [f"127.0.0.1:{free_port()}"]})
    done = outlierd("collect", "--config", path, "--interval", "100ms", "--count", 2, check=False)
    assert done.returncode == 1
    assert "2 samples were not sent: cannot connect to Kafka" in done.stderr
