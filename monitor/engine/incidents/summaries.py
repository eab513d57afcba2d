"""Events as people read them."""

from collections.abc import Sequence

from monitor.engine.findings import Finding
from monitor.events import Blame, Event, Reason

PREFIXED = ("B", "b", "bit", "W", "Hz")  # units that take k, M, G and T

_DIGITS = "0123456789.e+-"
_RECOVERIES = {
    "silence": "is reporting again",
    "trend": "has stopped climbing",
    "peers": "is back among its peers",
    "stuck": "is moving again",
    "missing": "is being sent again",
}
_ENDINGS: dict[Reason, str] = {
    "recovered": "{what} is back to normal",
    "new_normal": "{what} has stayed at its new level, which now counts as normal",
    "retired": "{what} is no longer watched: the host is retired",
    "accepted": "{what} was marked as normal",
    "maintenance": "{what} is under maintenance",
    "reset": "{what} is being learned afresh",
}


def amount(value: float, digits: int = 3) -> str:
    """12.3M rather than 12345678.9."""
    for size, prefix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < 1e15:
            return amount(value / size, digits) + prefix
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e4 else f"{value:.{digits}g}"


def span(seconds: float) -> str:
    for size, unit in ((86400, "days"), (3600, "hours"), (60, "minutes")):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{seconds:.0f} seconds"


def quantity(value: float, unit: str, digits: int = 3) -> str:
    """52 MB/s, 98% or 1.2k."""
    return _with_unit(amount(value, digits), unit)


def _with_unit(text: str, unit: str) -> str:
    if not unit or unit[0] in "%/":
        return text + unit
    number = text.rstrip("kMGT")
    return f"{number} {text.removeprefix(number)}{unit}" if unit.partition("/")[0] in PREFIXED else f"{text} {unit}"


def anomaly(host: str, blame: Blame, below: float, above: float) -> str:
    """`below` and `above` are the metric's fixed limits."""
    now, unit = blame.value or 0.0, blame.unit
    if not below <= now <= above:
        side, limit = ("above", above) if now > above else ("below", below)
        return f"{blame.title} is {quantity(now, unit, 4)} on {host}, {side} its limit of {quantity(limit, unit, 4)}"
    value, usual = _beside(blame)
    if blame.low <= now <= blame.high:
        usual = f"{blame.title} is {value} on {host}, which is usual"
        return f"{usual}, but its rhythm or its relation to the others is not"
    return f"{blame.title} is {value} on {host}; {usual} is usual at this hour"


def _beside(blame: Blame) -> tuple[str, str]:
    """The value and the range, in as few digits as tell them apart."""
    numbers = (blame.value or 0.0, blame.low, blame.high)
    digits = next((n for n in range(2, 9) if len({amount(x, n) for x in numbers}) == len(set(numbers))), 9)
    value, low, high = (quantity(x, blame.unit, digits) for x in numbers)
    number = amount(blame.low, digits).rstrip("kMGT")
    alike = blame.low >= 0 and (not blame.low or low.lstrip(_DIGITS) == high.lstrip(_DIGITS))
    return value, high if low == high else f"{number}-{high}" if alike else f"{low} to {high}"


def odd_one_out(host: str, blame: Blame, peers: int) -> str:
    value, usual = _beside(blame)
    return f"{blame.title} is {value} on {host}; its {peers} peers are at {usual}"


def typical(summary: str, size: int, hosts: Sequence[str]) -> str:
    """Of a group's own check. `hosts` are those that have incidents of their own."""
    return f"{summary} (the median of {size} host{'s' * (size != 1)}" + (
        f"; {len(hosts)} in trouble: {_some(hosts)})" if hosts else ")"
    )


def members(group: str, hosts: Sequence[str], size: int, example: str) -> str:
    return f"{len(hosts)} of {max(size, len(hosts))} {group} hosts are in trouble ({_some(hosts)}): {example}"


def capacity(group: str, size: Blame, hosts: Sequence[str], in_turn: bool) -> str:
    usual = f", and {size.expected:.0f} is usual" * (size.expected > (size.value or 0))
    stopped = "have stopped reporting" + " in turn" * in_turn
    return f"{len(hosts)} {group} hosts {stopped} ({_some(hosts)}); that leaves {size.value:.0f}{usual}"


def group_ending(group: str, reason: Reason, hosts: int, still_open: int) -> str:
    ending = "{what} no longer has the hosts that were in trouble" if reason == "retired" else _ENDINGS[reason]
    return ending.format(what=group) + f" ({hosts - still_open} of {hosts} hosts' incidents have ended)" * bool(hosts)


def _some(hosts: Sequence[str]) -> str:
    return ", ".join(hosts[:3]) + f" and {len(hosts) - 3} more" * (len(hosts) > 3)


def with_others(summary: str, metrics: Sequence[Blame]) -> str:
    others = [blame.title for blame in metrics[1:]]
    return summary + (f" (also {', '.join(others[:3])}{' and more' * (len(others) > 3)})" if others else "")


def trend(host: str, blame: Blame, lasted: float, seconds_left: float | None) -> str:
    rise = f"from {quantity(blame.expected, blame.unit)} to {quantity(blame.value or 0, blame.unit)} in {span(lasted)}"
    outlook = "" if seconds_left is None else f"; at this rate it reaches 100% in {span(seconds_left)}"
    return f"{blame.title} on {host} has climbed {rise}{outlook}"


def data(host: str, blame: Blame, lasted: float) -> str:
    if blame.value is None:
        return f"{host} has not sent {blame.title} for {span(lasted)}"
    return f"{blame.title} on {host} has been stuck at {quantity(blame.value, blame.unit)} for {span(lasted)}"


def silence(host: str, lasted: float) -> str:
    return f"{host} has sent nothing for {span(lasted)}"


def ending(latest: Event, reason: Reason) -> str:
    if reason == "recovered" and (check := latest.check or latest.kind) in _RECOVERIES:
        return f"{_what(latest)} {_RECOVERIES[check]}"
    if reason == "retired" and latest.check == "missing":
        return f"{_what(latest)} is no longer expected"
    return _ENDINGS[reason].format(what=_what(latest))


def abandoned(trouble: Event | Finding) -> str:
    return f"{_what(trouble)} may not have recovered, but is now judged by other settings or models"


def _what(trouble: Event | Finding) -> str | None:
    where = trouble.host or trouble.group
    return f"{trouble.metrics[0].title} on {where}" if trouble.metrics else where
