"""The mcp command."""

import os
from contextlib import suppress

import click

from backstory.cli.common import bank_option


@click.command()
@click.option("--folder", metavar="PATH", help="The project's folder, if not the working one.")
@bank_option
def mcp(folder: str | None, bank: str | None) -> None:
    """Serve the memory tools over MCP on stdio. Clients start this themselves."""
    from pydantic import BaseModel

    # The SDK defines some hundred models and we use a few. Building all is a fifth of start-up.
    BaseModel.model_config["defer_build"] = True
    from backstory.mcp import build_server

    del BaseModel.model_config["defer_build"]
    if folder:
        with suppress(OSError):  # with no folder open, a client passes its variable's name
            os.chdir(os.path.expanduser(folder))
    build_server(bank).run()
