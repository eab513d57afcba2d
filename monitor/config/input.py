"""How records become samples."""

from typing import Self

from pydantic import Field, model_validator

from monitor.config.base import Duration, Section
from monitor.config.mappings import AGENTS, Mapping, Words, combined

# `job` is not among them, since it is often the same for every host.
GROUP_LABELS = (
    "role",
    "k8s.deployment.name",
    "k8s.statefulset.name",
    "k8s.daemonset.name",
    "kubernetes.deployment.name",
    "deployment",
    "app",
    "service",
)


class Input(Section):
    format: str = Field(
        "auto", description=f"`auto` recognises each record; or native, {', '.join(AGENTS)}, or a mapping of yours."
    )
    labels: Words = Field([], description="The hosts' tags to carry into events, such as team or environment.")
    group_by: Words = Field(
        list(GROUP_LABELS), description="The tags that can name a host's group. The first that it has counts."
    )
    lateness: Duration = Field(15, le=120, description="How long to wait for the rest of an agent's tick.")
    mappings: dict[str, Mapping] = Field(
        {}, description="Additions to an agent's mapping, under its name, or your own JSON layout under a new name."
    )

    @property
    def tags(self) -> list[str]:
        """All that are read from the input."""
        return list(dict.fromkeys([*self.labels, *self.group_by]))

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.mappings:
            combined(self.mappings)
        if self.format not in (known := dict.fromkeys(("auto", "native", *AGENTS, *self.mappings))):
            raise ValueError(f"format {self.format!r} is not one of {', '.join(known)}")
        return self
