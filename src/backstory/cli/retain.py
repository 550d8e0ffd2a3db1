"""Commands that add to memory, and that stop and restart capture."""

from __future__ import annotations

import os
import sys

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    json_option,
    open_home,
    print_json,
    print_result,
    print_text,
    progress_bar,
    project_option,
    read_stdin,
    tell,
)
from backstory.core.errors import InvalidInput
from backstory.local.layout import GLOBAL, find_home
from backstory.local.pauses import Pauses

section = click.Group("Remember")


@section.command()
@click.argument("text", nargs=-1, required=True)
@project_option()
@click.option("--global", "everywhere", is_flag=True, help="For every project.")
@common_options
def capture(
    text: tuple[str, ...], project: str | None, everywhere: bool, bank: str | None, as_json: bool
) -> None:
    """Keep a note, word for word, and print its id.

    A TEXT of - is read from stdin.

    \b
    backstory capture "Money is integer cents, never floats."
    """
    from backstory.retain.operations import retain

    if everywhere and project is not None:
        raise InvalidInput("Give --project or --global, not both.")
    note, home = read_stdin() if text == ("-",) else " ".join(text), open_home()
    kept = retain(home, note, bank_id=bank, project=GLOBAL if everywhere else project)
    if as_json:
        print_json(kept)
    else:
        print_text(kept.id)
        place = home.locate(bank, project)
        where = (
            "every project" if everywhere or not place.project else f"the project {place.project}"
        )
        changed = place.bank.policy.redact(note) != note
        tell(f"Kept for {where}{', with its secrets redacted' * changed}.")


def _expand(path: str) -> list[str]:
    """The shells of Windows leave `~` and `*` to the program."""
    import glob

    path = os.path.expanduser(path)
    if os.path.lexists(path):
        return [path]
    return sorted(glob.glob(path, recursive=True)) or [path]


@section.command("import")
@click.argument("paths", nargs=-1, type=click.Path())
@project_option("Put or move all in this project. By default, that of the folder where each ran.")
@common_options
def import_(paths: tuple[str, ...], project: str | None, bank: str | None, as_json: bool) -> None:
    """Import transcripts, conversations or an exported bank.

    Takes files or folders, and detects their format; with no PATHS, every client's history
    and own memories. Importing again adds only what is new.

    \b
    backstory import ~/Downloads/chatgpt-export.zip --project chats
    """
    from backstory.retain.imports import import_history
    from backstory.retain.operations import import_

    paths = tuple(found for path in paths for found in _expand(path))
    with progress_bar() as on_progress:
        take = import_ if paths else import_history
        result = take(open_home(on_progress), *paths, bank_id=bank, project=project)
    for remark in views.import_remarks(result):
        tell(remark)
    if as_json:
        print_json(result)
    elif result.files:
        print_text(views.imported(result))
    elif not result.unreadable:
        where = ", ".join(paths) or "any client's folder"
        tell(f"There is no transcript or export in {where}, so nothing was imported.")
    # A stray file in a folder is only named; one that was asked for is a failure.
    asked_for = {os.path.abspath(path) for path in paths}
    if any(not result.files or os.path.abspath(path) in asked_for for path in result.unreadable):
        sys.exit(1)


@section.command()
@json_option
def pause(as_json: bool) -> None:
    """Stop capturing sessions, in every project and bank.

    What is said until `backstory resume` is never remembered, not even by a later import. Briefs,
    recall and your own notes go on working.

    \b
    backstory pause
    """
    Pauses(find_home()).pause()
    told = "Capture is paused. Nothing said from now until `backstory resume` will be remembered."
    print_result({"paused": True}, as_json, told)


@section.command()
@json_option
def resume(as_json: bool) -> None:
    """Capture sessions again, from now on.

    \b
    backstory resume
    """
    pauses = Pauses(find_home())
    told = "Capture was not paused."
    if pauses.since() is not None:
        from backstory.retain.client_memories import follow_memories

        try:  # while the files' times still show what was written in the pause
            follow_memories(open_home())
        finally:
            pauses.resume()
        told = "Capture is on again. What was said during the pause stays out."
    print_result({"paused": False}, as_json, told)
