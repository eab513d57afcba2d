import click

from monitor.cli._remote import Daemon, describe_rule, steering
from monitor.errors import UserError
lazy from monitor.commands import Undo


@click.command()
@click.argument("rule")
@steering
def undo(daemon: Daemon, rule: str, note: str, yes: bool) -> None:
    """End a rule: a window, a freeze, a retirement or some feedback.

    RULE is an id from `outlierd rules`.
    """
    if not (found := daemon.get("rules", id=rule.strip())["rules"]):
        raise UserError(f"no rule in force has the id {rule}: see `outlierd rules`")
    _, kind, what = describe_rule(found[0], daemon.get("fleet", limit=0)["timezone"])
    daemon.send(Undo(rule, note=note), lambda _: f"Undo: {kind} {what}".rstrip(), yes)
