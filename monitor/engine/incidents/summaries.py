"""Events as people read them."""

from collections.abc import Sequence

from monitor.engine.findings import Finding
from monitor.events import Blame, Event, Reason

PREFIXED = ("B", "b", "bit", "W", "Hz")  # units that take k, M, G and T

_DIGITS = "0123456789.e+-"
_RECOVERIES = {
    "silence": "is reporting again",
    "trend": "has stopped climbing",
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
    # As few digits as tell the value from the range.
    numbers = (now, blame.low, blame.high)
    digits = next((n for n in range(2, 9) if len({amount(x, n) for x in numbers}) == len(set(numbers))), 9)
    value, low, high = (quantity(x, unit, digits) for x in numbers)
    if blame.low <= now <= blame.high:
        usual = f"{blame.title} is {value} on {host}, which is usual"
        return f"{usual}, but its rhythm or its relation to the others is not"
    number = amount(blame.low, digits).rstrip("kMGT")
    alike = blame.low >= 0 and (not blame.low or low.lstrip(_DIGITS) == high.lstrip(_DIGITS))
    usual = high if low == high else f"{number}-{high}" if alike else f"{low} to {high}"
    return f"{blame.title} is {value} on {host}; {usual} is usual at this hour"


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


def abandoned(finding: Finding) -> str:
    return f"{_what(finding)} may not have recovered, but is now judged by other settings or models"


def _what(trouble: Event | Finding) -> str | None:
    return f"{trouble.metrics[0].title} on {trouble.host}" if trouble.metrics else trouble.host
