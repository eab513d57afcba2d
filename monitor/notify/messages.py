"""What Alertmanager, Slack and a webhook are sent."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from monitor.engine.incidents.summaries import amount
from monitor.events import Blame, Event, Severity, moment
from monitor.notify.ledger import RESEND, Notice
from monitor.terminal import printable


class Now(NamedTuple):
    wall: float
    skew: float  # add it to a time of ours to get the receiver's, or up to a second less


def alertmanager(notices: Sequence[Notice], now: Now) -> object:
    """The labels are an alert's identity, so a change of severity ends one alert and starts another.

    Times are on Alertmanager's clock, by which it judges them. It keeps the first start that it is sent, and counts
    `group_wait` from there.
    """
    alerts = []
    for notice in notices:
        spans = {severity: (min(notice.since, end), end) for severity, end in notice.over.items()}
        if notice.event.event != "resolved":
            spans[notice.event.severity] = now.wall, now.wall + 4 * RESEND
        alerts += [_alert(notice, severity) | _span(*span, now) for severity, span in spans.items()]
    return alerts


def _span(start: float, end: float, now: Now) -> dict[str, object]:
    return {"startsAt": moment(start + now.skew), "endsAt": moment(end + now.skew)}


def _alert(notice: Notice, severity: Severity) -> dict[str, object]:
    event = notice.event
    own = {re.sub(r"\W|^(?=\d|$)", "_", name, flags=re.ASCII): value for name, value in event.labels.items()}
    labels = {**notice.cause, **own}
    labels |= {"alertname": f"Outlierd{event.kind.title()}", "severity": severity, "incident": event.id}
    if event.host is not None:
        labels["instance"] = event.host
    notes = {
        "summary": event.summary,
        "description": "\n".join(map(_described, event.metrics)),
        "started_at": event.started_at,
        "reason": event.reason,
    }
    alert: dict[str, object] = {"labels": labels, "annotations": {name: note for name, note in notes.items() if note}}
    return alert | ({"generatorURL": event.url} if event.url else {})


def _described(blame: Blame) -> str:
    value, low, high = (_quantity(each, blame.unit) for each in (blame.value, blame.low, blame.high))
    return f"{blame.title} is {value}; usual is {low} to {high}"


def _quantity(value: float | None, unit: str) -> str:
    """Such as 52.08 MB/s, 98% or 1.2k/s."""
    if value is None:
        return "missing"
    text = amount(value, 4)
    number = text.rstrip("kMGT")
    return f"{number} {text.removeprefix(number)}{unit}" if unit[:1].isalpha() else text + unit


def slack(notices: Sequence[Notice], now: Now) -> object:
    """Names go in plain_text blocks, where Slack reads no markup, mention or address."""
    blocks: list[object] = []
    for event, *_ in notices:
        blocks.append({"type": "section", "text": {"type": "plain_text", "text": _headline(event), "emoji": False}})
        footer = f"since {event.started_at:%Y-%m-%d %H:%M %Z}"
        if event.url:
            footer += f" · <{_escaped(event.url).replace('|', '%7C')}|open the incident>"
        blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": footer}]})
    more = f" (and {len(notices) - 1} more)" if len(notices) > 1 else ""
    return {"text": _headline(notices[0].event) + more, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _headline(event: Event) -> str:
    state = f"Resolved ({event.reason})" if event.event == "resolved" else event.severity.title()
    mark = "🟢" if event.event == "resolved" else {"info": "🔵", "warning": "🟠", "critical": "🔴"}[event.severity]
    return f"{mark} {state}: {_escaped(printable(event.summary)[:500])}"  # a block holds 3,000 characters


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def webhook(notices: Sequence[Notice], now: Now) -> object:
    [notice] = notices
    return notice.event


def alertmanager_heartbeat(group: str, every: float, now: Now) -> object:
    labels = {"alertname": "OutlierdHeartbeat", "severity": "none", "outlierd_group": group}
    notes = {"summary": "outlierd is scoring samples. This alert should always be firing."}
    return [{"labels": labels, "annotations": notes, **_span(now.wall, now.wall + 4 * max(every, RESEND), now)}]


def webhook_heartbeat(group: str, every: float, now: Now) -> object:
    return {"event": "heartbeat", "outlierd_group": group, "time": moment(now.wall)}


class MessageFormat(NamedTuple):
    body: Callable[[Sequence[Notice], Now], object]
    batch: int  # notices in one request
    pause: float = 0.0  # seconds between requests
    path: str = ""
    heartbeat: Callable[[str, float, Now], object] = webhook_heartbeat


FORMATS = {
    "alertmanager": MessageFormat(alertmanager, batch=64, path="/api/v2/alerts", heartbeat=alertmanager_heartbeat),
    "slack": MessageFormat(slack, batch=10, pause=1.0),
    "webhook": MessageFormat(webhook, batch=1),
}
