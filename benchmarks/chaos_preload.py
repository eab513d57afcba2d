"""Imported once by the process that the chaos trial forks its workers from, so that each starts at once.

It leaves out monitor.kafka, which names a process's clients as it is imported.
"""

import confluent_kafka  # noqa: F401
import httpx  # noqa: F401
import kafka  # noqa: F401
import pytest  # noqa: F401
import uvicorn  # noqa: F401

from monitor import intake
from monitor.config import Config
from monitor.engine import pipeline
from monitor.web import history

intake.warm_up()
pipeline.warm_up(Config())
history.warm_up()
