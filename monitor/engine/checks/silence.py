"""A host has stopped reporting. The host registry keeps the deadlines, since it sees every sample."""

from monitor.engine.findings import Edge, Finding
from monitor.engine.hosts import PRESENT, SILENT, HostRegistry
from monitor.engine.incidents import summaries
from monitor.events import Event

CHECK = "silence"


class Silence:
    """Hosts go by their numbers in the registry."""

    def __init__(self, hosts: HostRegistry) -> None:
        self._hosts = hosts

    def missed(self, number: int, time: float, labels: dict[str, str]) -> Finding:
        name, entry = self._hosts.names[number], self._hosts.entries[number]
        entry["state"], last = SILENT, float(min(entry["last"], entry["heard"]))
        return Finding(
            edge=Edge.BEGINS,
            time=time,
            host=name,
            check=CHECK,
            kind="silence",
            summary=summaries.silence(name, time - last),
            started=last,
            labels=labels,
        )

    def returned(self, number: int, time: float) -> Finding:
        self._hosts.entries["state"][number] = PRESENT
        return Finding(edge=Edge.ENDS, time=time, host=self._hosts.names[number], check=CHECK, kind="silence")

    def follows(self, number: int) -> bool:
        return bool(self._hosts.entries["state"][number] == SILENT)

    def seed(self, number: int, event: Event) -> Finding:
        """Follow an incident that was found elsewhere."""
        self._hosts.entries["state"][number] = SILENT
        return Finding.behind(event, CHECK)

    def forget(self, number: int) -> None:
        if self.follows(number):
            self._hosts.entries["state"][number] = PRESENT
