"""The clock on the wall in the configured time zone, which habits follow."""

from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np

from monitor.samples import Floats

_QUARTER = 900  # every zone changes its offset on a quarter of an hour


@lru_cache(4096)
def _offset(zone: str, quarter: float) -> float:
    offset = datetime.fromtimestamp(quarter * _QUARTER, ZoneInfo(zone)).utcoffset()
    return offset.total_seconds() if offset else 0.0


def local_time(time: Floats, zone: str) -> Floats:
    """Unix time, shifted so that its days and hours are the zone's."""
    if zone == "UTC":
        return time
    quarters, which = np.unique(time // _QUARTER, return_inverse=True)
    offsets: Floats = np.array([_offset(zone, quarter) for quarter in quarters.tolist()])
    return time + offsets[which]


def rezone(local: Floats, old: str | int, new: str) -> Floats:
    """The same moments in another zone. In place of a zone, `old` may be its offset in seconds at the last of them."""
    if isinstance(old, int):
        return local - old + _offset(new, (local[-1] - old) // _QUARTER)
    near = 2 * local - local_time(local, old)  # off only where the offset changes
    return local_time(local - (local_time(near, old) - near), new)
