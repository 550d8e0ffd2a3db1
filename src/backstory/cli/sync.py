"""Commands that carry a bank elsewhere."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from backstory.cli.common import (
    common_options,
    confirm,
    open_home,
    print_result,
    progress_bar,
    tell,
    yes_option,
)
from backstory.core.strings import count, counts

if TYPE_CHECKING:
    from backstory.core.results import Synced, Traffic

section = click.Group("Take it elsewhere")


@section.command()
@click.argument("path", required=False, type=click.Path())
@common_options
def export(path: str | None, bank: str | None, as_json: bool) -> None:
    """Write the bank to one zip file, which `import` restores.

    PATH is the file, or a folder to put it in; by default, the working folder, or your home folder
    if you are in a repository. A new name with no extension is a folder.

    \b
    backstory export ~/backups
    backstory export memory.zip && backstory import memory.zip --bank copy
    """
    from backstory.sync.export import export

    home = open_home()
    is_in_repository = home.caller.checkout and home.caller.checkout.fingerprint
    exported = export(home, path or ("~" if is_in_repository else "."), bank_id=bank)
    for problem in exported.problems:
        tell(f"Not exported: {problem}")
    held = f"{count(exported.sessions, 'session')} and {count(exported.records, 'record')}"
    print_result(exported, as_json, f"Exported {held} to {exported.path}.")


@section.command()
@click.option("--remote", metavar="URL", help="A private git repository. It is remembered.")
@click.option("--auto/--no-auto", default=None, help="From now on, sync after each capture.")
@click.option("--purge", is_flag=True, help="Also drop the remote's history of this bank.")
@yes_option
@common_options
def sync(
    remote: str | None, auto: bool | None, purge: bool, yes: bool, bank: str | None, as_json: bool
) -> None:
    """Merge the bank with its copy in a git remote, both ways.

    It uses your own git and credentials. What you forget is forgotten on each machine that
    syncs, but git's history keeps the text until --purge.

    \b
    backstory sync --remote git@example.com:you/memory.git --auto
    backstory sync
    """
    from backstory.core.results import conflict_remark
    from backstory.sync.remote import sync

    bank = open_home().bank(bank).name
    if purge:
        question = f"Replace the remote's history of the bank {bank} with one commit?"
        confirm(question, yes=yes, default=False)
    with progress_bar() as on_progress:
        synced = sync(open_home(on_progress), remote, bank_id=bank, auto=auto, purge=purge)
    print_result(
        synced, as_json, "\n".join([_outcome(synced), *map(conflict_remark, synced.conflicts)])
    )
    for problem in synced.problems:
        tell(f"Not synced: {problem}")
    if auto is not None:
        tell(f"From now on it syncs {'after each capture' if auto else 'only when you say so'}.")
    if purge:
        tell(
            "The branch now has one commit. The host keeps the old ones until it collects its "
            "garbage, and so does any clone that you made by hand."
        )
    elif synced.sent.tombstones or synced.received.tombstones:
        tell(
            "Git's history keeps forgotten text until one machine has run `backstory sync --purge`."
        )


def _outcome(synced: Synced) -> str:
    ways = {"Received": _listed(synced.received), "Sent": _listed(synced.sent)}
    moved = [f"{way} {what}." for way, what in ways.items() if what] or ["Nothing new."]
    return f"{' '.join(moved)} In step with {synced.remote} ({synced.branch})."


def _listed(traffic: Traffic) -> str:
    numbers = {
        "session": traffic.sessions,
        "record": traffic.records,
        "status change": traffic.marks,
        "tombstone": traffic.tombstones,
    }
    return counts(numbers)
