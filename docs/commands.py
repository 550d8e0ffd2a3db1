"""Write commands.md from the commands' own help. Run it after changing a command."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from backstory.cli import SECTIONS

PAGE = Path(__file__).with_suffix(".md")
COMMON = ("--bank", "--project", "--json")
HEAD = """\
# Commands

This page is generated from the commands' own help. `backstory COMMAND --help` also has examples.
Most commands take these three options:

- `--project NAME` chooses a project other than the current folder's.
- `--bank NAME` chooses a [bank](concepts.md) other than the project's own.
- `--json` prints the result as JSON.
"""


def described(name: str, command: click.Command) -> Iterator[str]:
    if isinstance(command, click.Group):
        for inner, each in command.commands.items():
            yield from described(f"{name} {inner}", each)
        return
    context = click.Context(command)
    usage = " ".join([name, *command.collect_usage_pieces(context)[1:]])
    paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
    prose = " ".join(" ".join(p.split()) for p in paragraphs if not p.startswith("\b"))
    yield f"\n**`{usage}`**: {prose}\n"
    options = (p for p in command.params if isinstance(p, click.Option))
    records = (p.get_help_record(context) for p in options if p.opts[-1] not in COMMON)
    yield "".join(
        f"- `{flags}`: {' '.join(text.split())}\n" for flags, text in filter(None, records)
    )


def page() -> str:
    parts = [HEAD]
    for section in SECTIONS:
        parts.append(f"\n## {section.name}\n")
        for name, command in section.commands.items():
            parts += described(name, command)
    return "".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
