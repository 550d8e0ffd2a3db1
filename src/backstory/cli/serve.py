"""Commands that serve memory: to a browser, over MCP, and over HTTP with its tokens."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from backstory.cli.common import (
    bank_option,
    common_options,
    json_option,
    open_home,
    print_result,
    tell,
)

if TYPE_CHECKING:
    from backstory.home import Home
    from backstory.store.serving import Token, Tokens

section = click.Group("Serve")


@section.command()
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=0, help="By default, a free one."
)
@common_options
def ui(port: int, bank: str | None, as_json: bool) -> None:
    """Look through the memories in a browser.

    It prints a private link, and from a terminal on a desktop, opens it.

    \b
    backstory ui --port 8765
    """
    from backstory.web.local import LocalServer

    home = open_home()
    place = home.locate(bank)
    held = place.bank.read(lambda store: store.search.projects())
    owner = home.for_caller(bank=place.bank.name, session_id=None)
    server = LocalServer(owner, port=port, project=place.project if place.project in held else None)
    print_result({"url": server.url}, as_json, server.url)
    tell("Whoever has this link, on this machine, can read and change the bank. Ctrl-C stops it.")
    if sys.stdout.isatty() and not as_json:
        server.open_browser()
    with suppress(KeyboardInterrupt):
        server.run()


@section.command()
@click.option("--folder", metavar="PATH", help="The project's folder, if not the working one.")
@bank_option
def mcp(folder: str | None, bank: str | None) -> None:
    """Serve the memory tools over MCP on stdio. Clients start this themselves."""
    from pydantic import BaseModel

    # The SDK defines some hundred models and we use a few. Building all is a fifth of start-up.
    BaseModel.model_config["defer_build"] = True
    from backstory.mcp.server import build_server

    del BaseModel.model_config["defer_build"]
    if folder:
        with suppress(OSError):  # with no folder open, a client passes its variable's name
            os.chdir(os.path.expanduser(folder))
    build_server(bank).run()


@section.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option("--port", default=8420, show_default=True, type=click.IntRange(0, 65535), metavar="N")
@click.option(
    "--rate-limit",
    default=600,
    show_default=True,
    type=click.IntRange(0),
    metavar="N",
    help="Requests a minute for each token and bank; 0 for no limit.",
)
@click.option("--no-worker", is_flag=True, help="Leave the slow work to `backstory worker`.")
def serve(host: str, port: int, rate_limit: int, no_worker: bool) -> None:
    """Serve the banks over HTTP: an API, MCP and the web page.

    \b
    BACKSTORY_HOME=postgresql://localhost/backstory backstory serve
    """
    from backstory.server.processes import serve

    with suppress(KeyboardInterrupt):
        serve(_home(), host, port, per_minute=rate_limit, worker=not no_worker, tell=tell)


@section.command()
def worker() -> None:
    """Do a server's slow work, such as vectors and distillation.

    `backstory serve` has one built in. Run as many more as it takes.

    \b
    BACKSTORY_HOME=postgresql://localhost/backstory backstory worker
    """
    from backstory.server.processes import run_worker

    with suppress(KeyboardInterrupt):
        run_worker(_home(), tell)


@section.group()
def token() -> None:
    """Make, list and revoke a server's tokens."""


@token.command()
@click.argument("name")
@click.option("--read", metavar="BANK", multiple=True, help="It may read this bank.")
@click.option("--write", metavar="BANK", multiple=True, help="It may read, write and forget there.")
@json_option
def create(name: str, read: tuple[str, ...], write: tuple[str, ...], as_json: bool) -> None:
    """Make a token, and print it this once.

    A BANK that ends in * stands for every bank whose name begins so.

    \b
    backstory token create shop-app --write 'user-*' --read handbook
    """
    from msgspec.structs import asdict

    from backstory.server import tokens

    made, secret = tokens.create(_tokens(), name, read, write)
    print_result(asdict(made) | {"token": secret}, as_json, secret)
    if not as_json:
        tell(f"Keep it now: only its hash is stored. `backstory token revoke {made.id}` ends it.")


@token.command("list")
@json_option
def list_(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    found = sorted(_tokens().all().values(), key=lambda token: token.created_at)
    text = (
        "\n".join(map(_line, found)) or "There are no tokens. `backstory token create` makes one."
    )
    print_result({"tokens": found}, as_json, text)


@token.command()
@click.argument("id")
@json_option
def revoke(id: str, as_json: bool) -> None:
    """End a token at once, on every replica. ID may also be its name.

    \b
    backstory token revoke shop-app
    """
    from backstory.server import tokens

    revoked = tokens.revoke(_tokens(), id)
    print_result(revoked, as_json, f"Revoked {revoked.id} ({revoked.name}).")


def _line(token: Token) -> str:
    grants = {"writes": token.write, "reads": token.read}
    state = "; ".join(f"{verb} {', '.join(banks)}" for verb, banks in grants.items() if banks)
    if token.revoked_at:
        state = f"revoked on {token.revoked_at:%Y-%m-%d}"
    return f"{token.id}  {token.created_at:%Y-%m-%d}  {token.name}: {state}"


def _home() -> Home:
    from backstory.home import Home

    return Home(run_git=False)


def _tokens() -> Tokens:
    return _home().backend.tokens()
