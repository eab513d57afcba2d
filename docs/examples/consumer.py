"""Tells news from history on the alerts topic. Usage: python consumer.py BROKER TOPIC"""

import json
import sys
from datetime import UTC, datetime, timedelta

from kafka import KafkaConsumer

broker, topic = sys.argv[1:]
consumer = KafkaConsumer(
    topic,
    bootstrap_servers=broker,
    auto_offset_reset="earliest",
    isolation_level="read_committed",  # or you also read what a crashed worker never committed
)
paged = set()
for record in consumer:
    event = json.loads(record.value)
    if event["id"] not in paged and (
        event.get("parent") or event["severity"] == "info" or event["event"] == "resolved"
    ):
        continue  # another incident speaks for it, or it is only on record
    # Once it has paged, follow it to its end, even if it gains a parent on the way.
    (paged.discard if event["event"] == "resolved" else paged.add)(event["id"])
    happened, emitted = (datetime.fromisoformat(event[name]) for name in ("time", "emitted_at"))
    # Either the daemon was catching up when it wrote this, or we are catching up as we read it.
    is_history = max(emitted - happened, datetime.now(UTC) - emitted) > timedelta(minutes=5)
    print("history" if is_history else "NEWS", event["event"], ascii(event["summary"]), flush=True)
