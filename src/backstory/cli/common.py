"""The options and the output that every command has."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

import click

from backstory.core.errors import InvalidInput
from backstory.core.strings import printable, printable_json

if TYPE_CHECKING:
    from backstory.core.caller import OnProgress
    from backstory.home import Home

F = TypeVar("F", bound=Callable[..., Any])

_SESSION_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
bank_option = click.option("--bank", metavar="B", help="Use this bank, not the usual one.")
scope_option = click.option("--scope", metavar="S", help="project:NAME, session:ID, global or all.")
yes_option = click.option("--yes", "-y", is_flag=True, help="Do not ask.")


def common_options(command: F) -> F:
    return bank_option(json_option(command))


def project_option(help: str = "For this project, not the working folder's.") -> Callable[[F], F]:
    return click.option("--project", metavar="P", help=help)


def scope_options(command: F) -> F:
    project = project_option("Short for --scope project:P. By default, the working folder's.")
    since = click.option("--since", metavar="T", help="A date, a time, or an age such as 3d.")
    return scope_option(project(since(command)))


def open_home(on_progress: OnProgress | None = None) -> Home:
    """For the person, in the working folder."""
    from backstory.home import Home
    from backstory.local.repository import working_checkout

    session_id = next(filter(None, map(os.environ.get, _SESSION_VARIABLES)), None)
    return Home().for_caller(
        checkout=working_checkout(), session_id=session_id, on_progress=on_progress
    )


def read_stdin(*, first_line: bool = False) -> str:
    from backstory.local.files import decode

    try:
        text = decode(sys.stdin.buffer.read())
    except UnicodeError as error:
        raise InvalidInput(f"Cannot read the input: {error}.") from None
    return text.partition("\n")[0] if first_line else text


def print_json(result: object) -> None:
    import json

    import msgspec

    text = json.dumps(msgspec.to_builtins(result, enc_hook=str), ensure_ascii=False, indent=2)
    click.echo(printable_json(text))


def print_text(text: str) -> None:
    click.echo(printable(text))


def print_result(result: object, as_json: bool, text: str) -> None:
    if as_json:
        print_json(result)
    elif text:
        print_text(text)


def print_styled(text: str) -> None:
    """Colours go only to a terminal, and not under NO_COLOR."""
    click.echo(text, color=False if os.environ.get("NO_COLOR") else None)


def tell(message: str) -> None:
    """Progress and remarks go to stderr, so that stdout holds only data."""
    click.echo(printable(message), err=True)


@contextmanager
def progress_bar() -> Iterator[OnProgress | None]:
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = cache(lambda stage: bar.add_task(stage))
        yield lambda stage, done, total: bar.update(task(stage), completed=done, total=total)


def confirm(question: str, *, yes: bool, default: bool) -> None:
    if yes:
        return
    try:
        agreed = click.confirm(printable(question), default=default, err=True)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        tell("")
        raise InvalidInput(
            "There was no answer, so nothing was changed. Add --yes to go on."
        ) from None
    if not agreed:
        raise InvalidInput("Nothing was changed.")
