"""The ui command."""

import sys
from contextlib import suppress

import click

from backstory.cli.common import common_options, locate, print_result, tell


@click.command()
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

    place = locate(bank)
    project = place.project if place.project in place.bank.projects() else None
    server = LocalServer(place.bank, port=port, project=project)
    print_result({"url": server.url}, as_json, server.url)
    tell("Whoever has this link, on this machine, can read and change the bank. Ctrl-C stops it.")
    if sys.stdout.isatty() and not as_json:
        server.open_browser()
    with suppress(KeyboardInterrupt):
        server.run()
