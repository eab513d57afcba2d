"""Who is told about incidents, and when."""

from pathlib import Path
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, model_validator

from monitor.config.base import Duration, Secret, Section


def is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isprintable()
    except ValueError:
        return False


class Receiver(Section):
    type: Literal["alertmanager", "slack", "webhook"] = Field(description="What is at the other end.")
    url: str | None = Field(None, description="Its address, such as http://localhost:9093 for Alertmanager.")
    secret_url: Secret | None = Field(
        None, description="In place of `url`, for an address that grants access, as Slack's does."
    )
    token: Secret | None = Field(None, description="Sent as a bearer token, or as the password if `username` is set.")
    username: str | None = Field(None, description="For HTTP basic authentication.")
    ca_file: Path | None = Field(None, description="Certificates to trust, in place of the system's.")
    severity: Literal["info", "warning", "critical"] = Field(
        "warning", description="The least severity to tell it about."
    )
    hosts: list[str] = Field(["*"], min_length=1, description="Only hosts that match one of these shell patterns.")
    labels: dict[str, str] = Field({}, description="Only hosts whose labels match all of these shell patterns.")
    heartbeat: Duration | None = Field(
        None, ge=1, description="Send a heartbeat this often, only while samples are being scored: a dead man's switch."
    )
    incidents: bool = Field(True, description="False for a receiver that takes nothing but the heartbeat.")

    @model_validator(mode="after")
    def _hears_something(self) -> Self:
        if self.heartbeat and self.type == "slack":
            raise ValueError("Slack cannot miss a heartbeat: send it to a webhook or to Alertmanager")
        if not (self.incidents or self.heartbeat):
            raise ValueError("with incidents: false, it needs a heartbeat")
        return self

    @model_validator(mode="after")
    def _has_one_address(self) -> Self:
        if (self.url is None) == (self.secret_url is None):
            raise ValueError("set either url or secret_url")
        if self.url is not None:
            if self.type == "slack":
                raise ValueError("Slack's address is a secret: write secret_url: {env: NAME} or {file: PATH}")
            if not is_web_address(self.url):
                raise ValueError("url should be an address such as http://localhost:9093")
            if urlsplit(self.url).password:
                raise ValueError("url holds a password: use username and token")
        if self.username and not self.token:
            raise ValueError("username needs token, which holds the password")
        return self


class Notify(Section):
    receivers: dict[str, Receiver] = Field({}, description="Whom the daemon tells, each under a name of your choice.")
    wait: Duration = Field(30, description="How long a page waits, in case it turns out to be one of many at once.")
    history_wait: Duration = Field(
        60, description="How long after catching up on history the incidents that are still open are paged."
    )
    straggler_wait: Duration = Field(
        300, description="How long after a fleet incident ends its hosts that are still in trouble are paged."
    )
