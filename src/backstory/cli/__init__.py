"""The `backstory` command. It parses, calls the library and prints.

Commands import what they need when they run, since start-up time is felt.
"""

import gc
import io
import os
import sys

import click

from backstory.cli import (
    carrying,
    curating,
    demo,
    doctor,
    forgetting,
    install,
    mcp,
    mental_models,
    pausing,
    reading,
    reflecting,
    serving,
    ui,
    upkeep,
    writing,
)
from backstory.core.errors import BackstoryError
from backstory.core.text import printable

_TASKS = {
    "Get started": [install.setup, demo.demo, writing.import_],
    "Remember and look up": [
        writing.capture,
        reading.recall,
        reflecting.reflect,
        reading.show,
        reading.context,
        ui.ui,
    ],
    "Keep it sharp": [
        curating.threads,
        curating.rules,
        curating.supersede,
        mental_models.mental_model,
        curating.distill,
    ],
    "Keep things out": [pausing.pause, pausing.resume, forgetting.forget],
    "Look after the store": [upkeep.status, doctor.doctor, upkeep.normalize, upkeep.reindex],
    "Take it elsewhere": [carrying.sync, carrying.export],
    "Clients": [mcp.mcp, install.uninstall],
    "Serve a team or an application": [serving.serve, serving.token, serving.worker],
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
