"""The `backstory` command. It parses, calls the library and prints.

Commands import what they need when they run, since start-up time is felt.
"""

import gc
import io
import os
import sys

import click

from backstory.cli import mental_models
from backstory.cli.curate import distill, rules, supersede, threads
from backstory.cli.forget import forget
from backstory.cli.recall import context, recall, show
from backstory.cli.reflect import reflect
from backstory.cli.retain import capture, import_, pause, resume
from backstory.cli.serve import mcp, serve, token, ui, worker
from backstory.cli.setup import demo, setup, uninstall
from backstory.cli.status import doctor, normalize, reindex, status
from backstory.cli.sync import export, sync
from backstory.core.errors import BackstoryError
from backstory.core.strings import printable

_TASKS = {
    "Get started": [setup, demo, import_],
    "Remember and look up": [
        capture,
        recall,
        reflect,
        show,
        context,
        ui,
    ],
    "Keep it sharp": [
        threads,
        rules,
        supersede,
        mental_models.mental_model,
        distill,
    ],
    "Keep things out": [pause, resume, forget],
    "Look after the store": [status, doctor, normalize, reindex],
    "Take it elsewhere": [sync, export],
    "Clients": [mcp, uninstall],
    "Serve a team or an application": [serve, token, worker],
}


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for task, commands in _TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(f"{c.name:12}", c.get_short_help_str(70)) for c in commands])

    def invoke(self, ctx: click.Context) -> object:
        """The one place where an error becomes a message and an exit status."""
        try:
            return super().invoke(ctx)
        except click.NoSuchOption as error:
            if error.possibilities:
                raise
            cure = "If that is your text, put -- before it."
            raise click.UsageError(f"{error.message} {cure}", error.ctx) from None
        except BackstoryError as error:
            raise click.ClickException(printable(str(error))) from error
        except BrokenPipeError:  # as under `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return None
        except OSError as error:
            raise click.ClickException(
                f"{error}. Check the folder's permissions and free space, or set BACKSTORY_HOME."
            ) from error


@click.group(
    cls=_Commands,
    commands=[command for commands in _TASKS.values() for command in commands],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="backstory")
def backstory() -> None:
    """Long-term memory for AI agents: every session leaves a gist, and the next starts with it.

    \b
    backstory setup
    backstory recall what did I work on last week
    backstory reflect why did we drop the Redis lock
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
    gc.set_threshold(50_000)  # collecting during imports, and at exit, is a tenth of a search
    try:
        backstory(prog_name="backstory")
    finally:
        gc.freeze()
