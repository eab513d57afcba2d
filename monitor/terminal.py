"""Events and logs as people and pipes read them."""

import logging
import os
import sys
from collections.abc import Iterable

import click

lazy from monitor.events import (
    Event,
    encode,  # every command imports this module, and `--help` must be quick
)

COLOURS = {"info": "blue", "warning": "yellow", "critical": "red"}
_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


def printable(text: str) -> str:
    """With escapes for the characters that could start a line, move the cursor or reverse the text."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def describe(event: Event) -> str:
    """One line, in colour."""
    if event.event == "resolved":
        state, colour, note = "resolved", "green", f" ({event.reason})"
    else:
        state, colour = event.severity, COLOURS[event.severity]
        note = " (update)" if event.event == "updated" else ""
    if event.parent:
        note += " (part of a fleet incident)"
    columns = (
        click.style(f"{event.time:%Y-%m-%d %H:%M:%S %Z}", dim=True),
        click.style(f"{state:8}", fg=colour, bold=event.event == "opened" and state != "info" and not event.parent),
        f"{event.kind:7}",
        printable(event.summary) + click.style(note, dim=True),
    )
    return "  ".join(columns)


def show(events: Iterable[Event], as_json: bool = False) -> None:
    """To standard output, at once: readable on a terminal, JSON lines otherwise."""

    if as_json or not sys.stdout.isatty():
        click.echo(b"".join(encode(event) + b"\n" for event in events), nl=False)
    else:
        for event in events:
            click.echo(describe(event), color=False if os.environ.get("NO_COLOR") else None)


class _Handler(logging.Handler):
    """One line a message. The journal adds the time itself, and reads `<N>` as the priority."""

    def __init__(self) -> None:
        super().__init__()
        stream = os.fstat(2)
        self._journal = os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"

    def emit(self, record: logging.LogRecord) -> None:
        try:
            plain = logging.Formatter()
            lines = [record.getMessage()]
            if record.exc_info:
                lines += plain.formatException(record.exc_info).splitlines()
            if self._journal:
                prefix = f"<{_PRIORITIES.get(record.levelno, 6)}>"
            else:
                prefix = f"{plain.formatTime(record, '%Y-%m-%d %H:%M:%S')} {record.levelname.lower()}: "
            # sys.stderr is looked up each time, since a progress bar replaces it while it is drawn.
            print("".join(f"{prefix}{printable(line)}\n" for line in lines), end="", file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


def set_up_logging(verbose: bool) -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Handler()])
    logging.captureWarnings(True)
    for ours in ("monitor", "detectors"):  # libraries never go to DEBUG, where they print secrets
        logging.getLogger(ours).setLevel(logging.DEBUG if verbose else logging.INFO)
