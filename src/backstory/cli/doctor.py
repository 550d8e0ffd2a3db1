"""The doctor command."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from backstory.cli.common import common_options, print_json, print_styled, tell
from backstory.core.text import count, printable

if TYPE_CHECKING:
    from backstory.doctor import Finding

_COLOURS = {"ok": "green", "note": "yellow", "problem": "red"}


@click.command()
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
