"""Imported once by the process that tests fork their commands from.

It leaves out monitor.kafka, which names a process's clients as it is imported.
"""

import gc

import confluent_kafka  # noqa: F401
import httpx  # noqa: F401
import kafka  # noqa: F401
import pytest  # noqa: F401
import rich.progress  # noqa: F401

import monitor.cli
import monitor.files
import monitor.web.server  # noqa: F401
from monitor import intake
from monitor.config import Config
from monitor.engine import pipeline
from monitor.web import history

intake.warm_up()
pipeline.warm_up(Config())
history.warm_up()
gc.freeze()  # or each child's collections would copy these pages
