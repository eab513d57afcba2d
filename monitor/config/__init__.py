"""The configuration: one immutable tree, with a module for each section."""

import os
import zoneinfo
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, field_validator, model_validator

from monitor.config.base import Secret, Section
from monitor.config.detection import Detection
from monitor.config.detectors import Detectors
from monitor.config.files import Files
from monitor.config.http import Http
from monitor.config.input import Input
from monitor.config.kafka import Kafka
from monitor.config.notify import Notify
from monitor.config.reading import read, suggestion
from monitor.errors import UserError


def _default_state_dir() -> Path:
    if unit := os.environ.get("STATE_DIRECTORY"):
        return Path(unit.split(":")[0])
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "outlierd")  # noqa: PTH111


class Config(Section):
    timezone: str = Field("UTC", description="The clock that daily and weekly habits follow, such as Europe/Berlin.")
    state_dir: Path = Field(
        default_factory=_default_state_dir,
        description="Where `watch` keeps its state. The daemon's is in Kafka.",
    )
    kafka: Kafka = Kafka()
    http: Http = Http()
    input: Input = Input()
    files: Files = Files()
    detection: Detection = Detection()
    detectors: Detectors = Detectors()
    notify: Notify = Notify()

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            zoneinfo.ZoneInfo(name)
        except KeyError, ValueError, OSError:
            hint = suggestion(name, zoneinfo.available_timezones()) or "; write a name such as Europe/Berlin"
            raise ValueError(f"{name} is not a time zone{hint}") from None
        return name

    @model_validator(mode="after")
    def _filters_can_match(self) -> Self:
        for name, receiver in self.notify.receivers.items():
            if absent := sorted(receiver.labels.keys() - set(self.input.labels)):
                raise ValueError(f"notify.receivers.{name} would never be paged: add {absent[0]} to input.labels")
        return self


def load(path: Path | None) -> Config:
    """The named file, or ./config.yaml, or the defaults."""
    if path is None and not os.path.lexists("config.yaml"):
        if Path("config.yml").exists():
            raise UserError("config.yml is not read by itself: rename it to config.yaml, or name it with --config")
        return Config()
    return read(path or Path("config.yaml"), Config)


def secrets(value: object) -> Iterator[Secret]:
    """Every secret that a configuration names."""
    if isinstance(value, Secret):
        yield value
    elif isinstance(value, BaseModel | dict | list):
        for each in value if isinstance(value, list) else dict(value).values():
            yield from secrets(each)
