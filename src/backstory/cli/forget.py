"""The one command that destroys."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import click

from backstory.cli.common import (
    common_options,
    confirm,
    open_home,
    print_result,
    project_option,
    read_stdin,
    tell,
    yes_option,
)
from backstory.core.strings import count, counts, one_line

if TYPE_CHECKING:
    from backstory.core.results import Forgotten, Loss

_LISTED, _QUOTED, _QUOTED_CHARS = 20, 6, 400

section = click.Group("Destroy")


@section.command()
@click.argument("id", required=False)
@click.option("--matching", metavar="TEXT", help="All that holds this text; - reads it from stdin.")
@project_option("All of this project.")
@click.option("--everything", is_flag=True, help="All of the bank.")
@click.option("--dry-run", is_flag=True, help="Only list what would go.")
@yes_option
@common_options
def forget(
    id: str | None,
    matching: str | None,
    project: str | None,
    everything: bool,
    dry_run: bool,
    yes: bool,
    bank: str | None,
    as_json: bool,
) -> None:
    """Destroy a memory, a project, or all that holds some text.

    ID is a record's, a session's, a bullet's or a turn's. A gist stands for its whole session,
    and a bullet takes along the sentences that it quotes. Without --yes, it first lists what goes.

    \b
    backstory forget g7k2qm4xw9
    backstory forget --matching "Larkspur" --dry-run
    backstory forget --project old-shop
    """
    from backstory.forget.operations import PlanChanged, forget

    if matching == "-":
        matching = read_stdin(first_line=True)
    home = open_home()
    bank = home.locate(bank, project).bank.name
    take = partial(
        forget, home, id, project=project, matching=matching, everything=everything, bank_id=bank
    )
    if dry_run:
        preview = take(dry_run=True)
        print_result(preview, as_json, _listing(preview, None))
        tell(_out_of_reach(preview))
        return
    forgotten = take() if yes else None
    while forgotten is None:
        tell(_listing(preview := take(dry_run=True), _LISTED))
        confirm(f"Forget this from the bank {bank}, for good?", yes=False, default=False)
        try:
            forgotten = take(plan=preview.plan)
        except PlanChanged:  # sessions go on while a person reads
            tell("That has changed meanwhile, so nothing is forgotten yet.")
    print_result(forgotten, as_json, _outcome(forgotten))
    tell(_out_of_reach(forgotten))


def _out_of_reach(forgotten: Forgotten) -> str:
    return "\n  ".join(["Out of reach:", *forgotten.out_of_reach])


def _listing(preview: Forgotten, limit: int | None) -> str:
    lines, groups = [], {"Goes whole:": preview.destroyed, "Loses a part:": preview.trimmed}
    for heading, losses in groups.items():
        if losses:
            lines += [heading, *(x for loss in losses[:limit] for x in _lines(loss, limit))]
        if limit and len(losses) > limit:
            lines.append(f"  and {len(losses) - limit:,} more, which --dry-run lists")
    return "\n".join(lines) or "No memory holds that. Forgetting still keeps it out of imports."


def _lines(loss: Loss, limit: int | None) -> list[str]:
    turns = f" ({count(loss.turns, 'turn')})" if loss.turns else ""
    lines = [f"  {loss.id}  {loss.type}  {loss.project}  {one_line(loss.title or '', 60)}{turns}"]
    shown = loss.words[:_QUOTED] if limit else loss.words
    lines += [f"    > {one_line(words, _QUOTED_CHARS if limit else len(words))}" for words in shown]
    if more := len(loss.words) - len(shown):
        lines.append(f"    and {more:,} more, which --dry-run shows")
    return lines


def _outcome(forgotten: Forgotten) -> str:
    parts = [_counted(forgotten.destroyed)] if forgotten.destroyed else []
    parts += [f"part of {_counted(forgotten.trimmed)}"] if forgotten.trimmed else []
    return f"Forgot {', and '.join(parts)}." if parts else "No memory held that."


def _counted(losses: list[Loss]) -> str:
    sessions = sum(loss.type == "session" for loss in losses)
    return counts({"session": sessions, "record": len(losses) - sessions}, " and ")
