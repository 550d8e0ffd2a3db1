"""Commands that look after the store."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    open_home,
    print_json,
    print_result,
    print_styled,
    print_text,
    progress_bar,
    tell,
)
from backstory.core.strings import count, printable

if TYPE_CHECKING:
    from backstory.doctor.finding import Finding


_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}

section = click.Group("Look after the store")


@section.command()
@common_options
def status(bank: str | None, as_json: bool) -> None:
    """Say what the store holds, and what has gone wrong."""
    from backstory.status import status

    report = status(home := open_home(), bank_id=bank)
    place, synced = home.locate(bank), home.backend.sync_state(report.bank_id)
    link, here = synced.link() if synced else None, home.caller.checkout
    excluded = bool(here and place.bank.policy.excludes(here))
    print_result(report, as_json, views.status(report, place.project, link, excluded=excluded))


@section.command()
@common_options
def normalize(bank: str | None, as_json: bool) -> None:
    """Apply the events that wait in the inbox. Hooks do this by themselves."""
    chosen = open_home().bank(bank)
    applied, failures = chosen.normalize()
    kept_in = chosen.backend.failed_events(chosen.name)
    for name, reason in failures.items():
        tell(f"The event {name} failed ({reason}). It is kept in {kept_in}.")
    print_result(
        {"applied": applied, "failed": len(failures)},
        as_json,
        f"Applied {count(applied, 'event')}. The inbox is empty.",
    )


@section.command()
@common_options
def reindex(bank: str | None, as_json: bool) -> None:
    """Rebuild the index from the records and the archive."""
    from backstory.status import status

    with progress_bar() as on_progress:
        chosen = open_home(on_progress).bank(bank)
        problems = chosen.reindex()
        chosen.embed(fetch=True)
    for problem in problems:
        tell(problem)
    report = status(open_home(), bank_id=bank)
    if as_json:
        print_json(report)
    else:
        records = count(sum(report.records.values()), "record")
        print_text(f"Indexed {records} and {count(report.sessions, 'session')}.")


@section.command()
@click.option("--fix", is_flag=True, help="Apply the cures, then check again.")
@common_options
def doctor(fix: bool, bank: str | None, as_json: bool) -> None:
    """Check that sessions are captured, and say what to mend.

    Runs each client's hook, and reads the inbox, the index and the clients' histories. Exits with
    1 if there is a problem.

    \b
    backstory doctor --fix
    """
    from backstory.doctor import examine, mend

    findings = mend(bank, tell) if fix else examine(bank)
    problems = sum(finding.state == "problem" for finding in findings)
    if as_json:
        print_json({"ok": not problems, "findings": list(map(_as_json, findings))})
    else:
        lines = [*map(_as_text, findings), "", f"{count(problems, 'problem')}."]
        if not fix and any(finding.fix for finding in findings):
            lines[-1] += " `backstory doctor --fix` applies the cures marked *."
        print_styled("\n".join(lines))
    sys.exit(bool(problems))


def _as_json(finding: Finding) -> dict[str, object]:
    fields = {name: getattr(finding, name) for name in ("subject", "state", "text", "cure")}
    return fields | {"fixable": bool(finding.fix)}


def _as_text(finding: Finding) -> str:
    state = click.style(f"{finding.state:8}", fg=_COLOURS[finding.state])
    line = f"{state}{finding.subject:12}{printable(finding.text)}"
    if finding.cure:
        line += f"\n{'*' if finding.fix else '':>19} {printable(finding.cure)}"
    return line
