"""Commands that keep memory sharp: distill, supersede, threads and rules."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from backstory.cli.common import (
    common_options,
    locate,
    locate_scope,
    print_result,
    project_option,
    scope_option,
    tell,
)
from backstory.core.errors import InvalidInput
from backstory.core.strings import count
from backstory.core.time import local

if TYPE_CHECKING:
    from backstory.core.results import Rule, Thread


@click.command()
@scope_option
@project_option()
@common_options
def distill(scope: str | None, project: str | None, bank: str | None, as_json: bool) -> None:
    """Write summaries and observations; close finished threads.

    This happens by itself after a few sessions.

    \b
    backstory distill --scope all
    """
    place, project = locate_scope(bank, scope, project)
    done = place.bank.distill(scope=scope, project=project)
    parts = {
        "summary record": done.summaries,
        "observation": done.observations,
        "closed thread": done.closed_threads,
        "mental model": done.mental_models,
        "rewritten gist": done.rewritten_gists,
    }
    told = ", ".join(count(number, noun) for noun, number in parts.items() if number)
    print_result(done, as_json, f"New or changed: {told}." if told else "Nothing has changed.")
    if done.why:
        tell(done.why)


@click.command()
@click.argument("id")
@click.option("--by", metavar="ID", help="The record, bullet or turn that replaces it.")
@click.option("--reason", metavar="TEXT", default="", help="Why it no longer holds.")
@click.option("--undo", is_flag=True, help="Let it hold again.")
@common_options
def supersede(
    id: str, by: str | None, reason: str, undo: bool, bank: str | None, as_json: bool
) -> None:
    """Replace a record or a bullet by a newer one. It stays, for `recall --history`.

    To correct a line of a gist, capture what is true and give that note's id.

    \b
    backstory supersede g7k2m9x4qa:t19 --by $(backstory capture "We use Ansible.") --reason moved
    backstory supersede n2c1k8x0qa --by n7d4m2p9se --reason "Fabric is unmaintained"
    """
    if undo == (by is not None):
        raise InvalidInput("Give --by ID with a --reason, or else --undo.")
    curator = locate(bank).bank.curator()
    done = curator.restore(id) if by is None else curator.supersede(id, by, reason)
    now = f"is superseded by {done.superseded_by}" if by else "holds again"
    print_result(done, as_json, f"{done.id} {now}.")


@click.command()
@click.argument("action", type=click.Choice(["close", "reopen"]), required=False)
@click.argument("id", required=False)
@click.option("--closed", is_flag=True, help="List the closed ones, and what closed each.")
@scope_option
@project_option()
@common_options
def threads(
    action: str | None,
    id: str | None,
    closed: bool,
    scope: str | None,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """List the open threads, or close or reopen one.

    \b
    backstory threads
    backstory threads close g7k2qm4xw9:b3f8d
    """
    place, project = locate_scope(bank, scope, project)
    curator = place.bank.curator()
    if action is None:
        found = curator.threads(scope, project, closed=closed)
        print_result(
            {"threads": found}, as_json, "\n\n".join(map(_thread, found)) or "There are none."
        )
    elif id is None:
        raise InvalidInput(f"Say which: backstory threads {action} ID.")
    else:
        whole = curator.mark_thread(id, "closed" if action == "close" else "reopened")
        print_result(
            {"id": whole}, as_json, f"{whole} is {'closed' if action == 'close' else 'open'}."
        )


@click.command()
@click.argument("action", type=click.Choice(["accept", "decline", "print"]), required=False)
@click.argument("id", required=False)
@click.option("--global", "everywhere", is_flag=True, help="Accept it for every project.")
@project_option()
@common_options
def rules(
    action: str | None,
    id: str | None,
    everywhere: bool,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """List or accept the corrections that you keep giving.

    An accepted one leads every brief.

    \b
    backstory rules accept o4k2m9x4qa --global
    backstory rules print >> AGENTS.md
    """
    place = locate(bank, project)
    curator = place.bank.curator()
    if action in ("accept", "decline"):
        if id is None:
            raise InvalidInput(f"Say which: backstory rules {action} ID.")
        accept = action == "accept"
        whole = curator.mark_rule(id, "accepted" if accept else "declined", everywhere=everywhere)
        now = "leads every brief" if accept else "is not proposed again"
        print_result({"id": whole}, as_json, f"{whole} {now}.")
        return
    found = curator.rules(place.project)
    text = "\n\n".join(map(_rule, found)) or "No correction has come up in two sessions yet."
    if action == "print":
        found = [rule for rule in found if rule.accepted_in]
        text = "\n".join(["## Standing rules\n", *(f"- {r.text}" for r in found)]) if found else ""
    print_result({"rules": found}, as_json, text)


def _thread(thread: Thread) -> str:
    facts = (f"{local(thread.occurred_at):%Y-%m-%d}", thread.project, thread.branch)
    closed = f"\n  Closed by {thread.closed_by}." if thread.closed_by else ""
    return f"{thread.id}  {' · '.join(filter(None, facts))}\n  {thread.text}{closed}"


def _rule(rule: Rule) -> str:
    state = f"accepted in {rule.accepted_in}" if rule.accepted_in else f"proposed in {rule.project}"
    head = f"{rule.id}  {state}, from {count(rule.sessions, 'session')}"
    return "\n  ".join([head, rule.text, *(f"- {quote}" for quote in rule.quotes[:4])])
