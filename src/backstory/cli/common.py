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
    from backstory.home import Place
    from backstory.home.bank import OnProgress

F = TypeVar("F", bound=Callable[..., Any])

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


def locate_scope(
    bank: str | None, scope: str | None, project: str | None
) -> tuple[Place, str | None]:
    """The place, and the project to read beside the scope: with neither given, the folder's."""
    named = scope.removeprefix("project:") if scope and scope.startswith("project:") else None
    place = locate(bank, project or named or None)
    return place, project or place.project_beside(scope)


def locate(bank: str | None, project: str | None = None, *, create: bool = False) -> Place:
    from backstory.home import Home

    return Home().locate(bank=bank, project=project, create=create)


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
