"""The command that shares with a team."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from backstory.cli.common import common_options, open_home, print_result, project_option
from backstory.core.errors import InvalidInput

if TYPE_CHECKING:
    from backstory.share.operations import Proposals, Sharing

section = click.Group("Share it")

_DONE = {"add": "Wrote", "edit": "Updated", "remove": "Removed"}
_UNCHANGED = "Nothing was written: the file says that already, or someone has changed it since."


@section.command()
@click.argument("ids", nargs=-1)
@click.option("--decline", metavar="FILE", help="Never be given this file of the team's.")
@click.option("--accept", metavar="FILE", help="Take that back.")
@project_option()
@common_options
def share(
    ids: tuple[str, ...],
    decline: str | None,
    accept: str | None,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """Put notes and observations in the repository, for your team.

    With no id, it proposes those worth sharing. It does not commit.

    \b
    backstory share
    backstory share o4k2m9x4qa
    """
    from backstory.share.operations import decline_shared, proposals, share

    if sum(map(bool, (ids, decline, accept))) > 1:
        raise InvalidInput("Give ids, --decline or --accept, and only one of those.")
    home = open_home()
    if file := decline or accept:
        path = decline_shared(home, file, undo=bool(accept), bank_id=bank, project=project)
        now = "is given to you again" if accept else "is not given to you again"
        print_result({"path": path, "declined": not accept}, as_json, f"{path} {now}.")
    elif ids:
        done = share(home, ids, bank_id=bank, project=project)
        lines = [f"{_DONE[each.action]} {each.path}\n  {each.text}" for each in done]
        lines.append("Read the change, and commit it." if done else _UNCHANGED)
        print_result({"shared": done}, as_json, "\n".join(lines))
    else:
        found = proposals(home, bank_id=bank, project=project)
        print_result(found, as_json, _proposals(found))


def _proposals(found: Proposals) -> str:
    shared = [
        f"{path}{' (declined)' * (path in found.declined)}\n  {text}"
        for path, text in found.shared.items()
    ]
    parts = ["The team has shared:", *shared] if shared else []
    if found.proposed:
        parts += ["Worth sharing:", *map(_proposal, found.proposed)]
        parts.append("Nothing was written. `backstory share ID…` writes those that you choose.")
    else:
        parts.append("There is nothing new to share.")
    return "\n\n".join(parts + found.problems)


def _proposal(each: Sharing) -> str:
    if each.action == "add":
        return f"{each.id}  {each.kind}\n  {each.text}"
    return f"{each.id}  {each.action} {each.path}\n  - {each.was}" + f"\n  + {each.text}" * (
        each.action == "edit"
    )
