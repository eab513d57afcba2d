"""Events as people read them."""

from collections.abc import Collection, Sequence

from monitor.engine.findings import Finding
from monitor.events import Blame, Event, Reason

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


def anomaly(host: str, metrics: Sequence[Blame], percent: Collection[str], rates: Collection[str]) -> str:
    first, others = metrics[0], [blame.name for blame in metrics[1:]]
    unit = "%" if first.name in percent else "/s" if first.name in rates else ""
    # As few digits as tell the value from the range.
    assert first.value is not None
    numbers = (first.value, first.low, first.high)
    digits = next((n for n in range(2, 9) if len({amount(x, n) for x in numbers}) == len(set(numbers))), 9)
    value, low, high = (amount(x, digits) for x in numbers)
    usual = low if low == high else f"{low}{' to ' if first.low < 0 else '-'}{high}"
    text = f"{first.name} is {value}{unit} on {host}"
    if first.low <= first.value <= first.high:
        text += f", which does not fit its other metrics; {amount(first.expected)}{unit} was expected"
    else:
        text += f"; {usual}{unit} is usual at this hour"
    return text + (f" (also {', '.join(others[:3])}{' and more' * (len(others) > 3)})" if others else "")


def trend(host: str, blame: Blame, lasted: float, seconds_left: float | None) -> str:
    assert blame.value is not None
    unit = "%" * (seconds_left is not None)
    rise = f"from {amount(blame.expected)}{unit} to {amount(blame.value)}{unit} in {span(lasted)}"
    outlook = "" if seconds_left is None else f"; at this rate it reaches 100% in {span(seconds_left)}"
    return f"{blame.name} on {host} has climbed {rise}{outlook}"


def silence(host: str, lasted: float) -> str:
    return f"{host} has sent nothing for {span(lasted)}"


def ending(latest: Event, reason: Reason) -> str:
    if latest.kind != "anomaly" and reason == "recovered":
        return f"{_what(latest)} {'is reporting again' if latest.kind == 'silence' else 'has stopped climbing'}"
    return _ENDINGS[reason].format(what=_what(latest))


def abandoned(finding: Finding) -> str:
    return f"{_what(finding)} may not have recovered, but is now judged by other settings or models"


def _what(trouble: Event | Finding) -> str | None:
    return f"{trouble.metrics[0].name} on {trouble.host}" if trouble.metrics else trouble.host
