import json
from contextlib import suppress
from typing import Any

import click

from monitor.cli._remote import Daemon, describe_rule, local, remote, table
from monitor.errors import UserError


@click.command()
@click.argument("search", default="")
@click.option("--limit", type=click.IntRange(0, 10_000), default=10, help="Rows in each list.")
@click.option("--json", "as_json", is_flag=True, help="Print the API's answers.")
@remote
def status(daemon: Daemon, search: str, limit: int, as_json: bool) -> None:
    """Show a running daemon's view: its health, open incidents, rules, groups and strangest hosts.

    SEARCH narrows the lists to what the page's search box would find. It exits with 3 if a worker is not ready.
    """
    fleet, incidents = (daemon.get(path, search=search, limit=limit) for path in ("fleet", "incidents"))
    groups = {"matches": 0, "groups": []}
    with suppress(UserError):  # their worker is away, which the list of workers shows
        groups = daemon.get("groups", search=search, limit=limit)
    if as_json:
        click.echo(json.dumps({"fleet": fleet, "incidents": incidents, "groups": groups}, indent=2))
    else:
        _describe(fleet, incidents, groups, daemon.get("rules", limit=limit))
    if any(worker["problem"] for worker in fleet["workers"]):
        raise SystemExit(3)


def _describe(fleet: dict[str, Any], incidents: dict[str, Any], groups: dict[str, Any], rules: dict[str, Any]) -> None:
    def when(time: float | str) -> str:
        return local(time, fleet["timezone"])

    def counted(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items()) or "none"

    facts = [
        *(["worker", f"{each['url']} on {each['machine']}: {each['problem'] or 'ready'}"] for each in fleet["workers"]),
        *(
            ["receiver", f"{name}: {each['problem'] or 'no failure'}; {each['pending']:,} waiting"]
            for name, each in fleet["receivers"].items()
        ),
        ["hosts", counted(fleet["states"]) + (f" (warm-up at {fleet['warm_up']:.0%})" * (fleet["warm_up"] < 1))],
        ["samples", f"{fleet['samples']:,} scored" + f", up to {when(fleet['clock'])}" * bool(fleet["clock"])],
        *(["not watched", f"{host}: scoring it failed"] for host in fleet["quarantined"]),
        *([["feed", "dead: no sample is arriving"]] if fleet["dead_feed"] else []),
        ["lag", f"{fleet['lag']:,} records"],
        ["rejected", counted(fleet["rejected"])],
    ]
    table("Daemon", facts)
    info = incidents["info_count"]
    table(
        f"Open incidents: {incidents['open_count']:,}" + f" ({info:,} info)" * bool(info),
        [[each["id"], each["severity"], when(each["started_at"]), each["summary"]] for each in incidents["open"]],
    )
    if rules["rules"]:
        more = " (`outlierd rules` lists the rest)" * (rules["count"] > len(rules["rules"]))
        table(f"Rules in force{more}", [describe_rule(rule, fleet["timezone"]) for rule in rules["rules"]])
    if groups["groups"]:
        rows = [[each["name"], f"{each['size']:,} hosts", each["why"]] for each in groups["groups"]]
        table(f"Groups: {len(rows)} of {groups['matches']:,}", rows)
    table(f"Strangest hosts: {len(fleet['hosts'])} of {fleet['matches']:,}", list(map(_host, fleet["hosts"])))


def _host(host: dict[str, Any]) -> list[str]:
    state = f"warming {int(100 * host['warm_up'])}%" if host["state"] == "warming" else host["state"]
    return [host["name"], state, "-" if host["score"] is None else f"{host['score']:.2f}", "frozen" * host["frozen"]]
