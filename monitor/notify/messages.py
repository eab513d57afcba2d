"""What Alertmanager, Slack and a webhook are sent."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from monitor.events import Event, Severity, moment
from monitor.notify.ledger import RESEND, Notice
from monitor.terminal import printable


def alertmanager(notices: Sequence[Notice], now: float) -> object:
    alerts = []
    for event, told in notices:
        # The labels are an alert's identity, so a change of severity ends one alert and starts another.
        if told and told != event.severity:
            alerts.append(_alert(event, told, now, now))
        ends = now if event.event == "resolved" else now + 4 * RESEND
        alerts.append(_alert(event, event.severity, now, ends))
    return alerts


def _alert(event: Event, severity: Severity, now: float, ends: float) -> dict[str, object]:
    labels = {re.sub(r"\W|^(?=\d|$)", "_", name, flags=re.ASCII): value for name, value in event.labels.items()}
    labels |= {"alertname": f"Outlierd{event.kind.title()}", "severity": severity, "incident": event.id}
    if event.host is not None:
        labels["instance"] = event.host
    notes = {"summary": event.summary, "description": "\n".join(_blamed(event)), "reason": event.reason}
    alert: dict[str, object] = {
        "labels": labels,
        "annotations": {name: text for name, text in notes.items() if text},
        "startsAt": min(event.started_at, moment(now - 1)),  # it refuses an alert that ends before it starts
        "endsAt": moment(ends),  # by the wall clock: one from a lagging stream would arrive already resolved
    }
    return alert | ({"generatorURL": event.url} if event.url else {})


def _blamed(event: Event) -> list[str]:
    return [f"{each.name} is {each.value:.4g}; usual is {each.low:.4g} to {each.high:.4g}" for each in event.metrics]


def slack(notices: Sequence[Notice], now: float) -> object:
    """Names go in plain_text blocks, where Slack reads no markup, mention or address."""
    blocks: list[object] = []
    for event, _ in notices:
        blocks.append({"type": "section", "text": {"type": "plain_text", "text": _headline(event), "emoji": False}})
        footer = f"since {event.started_at:%Y-%m-%d %H:%M %Z}"
        if event.url:
            footer += f" · <{_escaped(event.url).replace('|', '%7C')}|open the incident>"
        blocks.append({"type": "context", "elements": [{"type": "mrkdwn", "text": footer}]})
    more = f" (and {len(notices) - 1} more)" if len(notices) > 1 else ""
    return {"text": _headline(notices[0].event) + more, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}


def _headline(event: Event) -> str:
    state = f"Resolved ({event.reason})" if event.event == "resolved" else event.severity.title()
    mark = "🟢" if event.event == "resolved" else "🔴" if event.severity == "critical" else "🟠"
    return f"{mark} {state}: {_escaped(printable(event.summary)[:500])}"  # a block holds 3,000 characters


def _escaped(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def webhook(notices: Sequence[Notice], now: float) -> object:
    [(event, _)] = notices
    return event


class MessageFormat(NamedTuple):
    body: Callable[[Sequence[Notice], float], object]
    batch: int  # notices in one request
    pause: float = 0.0  # seconds between requests
    path: str = ""


FORMATS = {
    "alertmanager": MessageFormat(alertmanager, batch=64, path="/api/v2/alerts"),
    "slack": MessageFormat(slack, batch=10, pause=1.0),
    "webhook": MessageFormat(webhook, batch=1),
}
