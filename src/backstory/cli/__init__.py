"""The `backstory` command. It parses, calls an operation and prints.

Each module is a section of the help. Commands import what they need when they run, since
start-up time is felt.
"""

import atexit
import gc
import io
import os
import sys

import click

from backstory.cli import curate, forget, recall, retain, serve, setup, share, status, sync
from backstory.core.errors import BackstoryError
from backstory.core.strings import printable

SECTIONS = [
    each.section for each in (setup, retain, recall, curate, forget, status, share, sync, serve)
]


class _Commands(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for section in SECTIONS:
            with formatter.section(str(section.name)):
                commands = section.commands.values()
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
    commands=[command for section in SECTIONS for command in section.commands.values()],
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
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # numpy's idle threads spin as it loads
    gc.set_threshold(50_000)  # collecting during imports, and at exit, is a tenth of a search
    try:
        # On Windows click would expand %VAR%, $VAR and * even in a quoted note.
        backstory(prog_name="backstory", windows_expand_args=False)
    finally:
        gc.freeze()


def run() -> None:
    """`main` as a whole process. A search that succeeds does not wait to unload the model."""
    if sys.argv[1:2] == ["recall"]:
        atexit.register(os._exit, 0)  # the first to be registered is the last to run
    try:
        main()
    except BaseException as end:
        if not isinstance(end, SystemExit) or end.code:
            atexit.unregister(os._exit)
        raise
