"""Times as people type them."""

from datetime import datetime
lazy from zoneinfo import ZoneInfo

import click

lazy from monitor.config.base import seconds
lazy from monitor.samples import MAX_TIME

FORMS = "RFC 3339, '2026-01-05 22:00' in the configured time zone, or a time ago such as 2h or 7d"


def read_time(text: str, option: str, zone: str, now: float | None) -> float:
    """Unix seconds. With no `now`, a duration is refused."""
    try:
        if now is not None and text.strip()[-1:] in tuple("smhdw"):
            time = now - float(str(seconds(text)))
        else:
            given = datetime.fromisoformat(text.strip())
            time = given.replace(tzinfo=given.tzinfo or ZoneInfo(zone)).timestamp()
    except ValueError:
        time = -1
    if not 0 <= time < MAX_TIME:
        forms = FORMS if now is not None else FORMS.rpartition(", or")[0].replace(", ", " or ", 1)
        raise click.BadParameter(f"{text!r} is not {forms}", param_hint=option)
    return time
