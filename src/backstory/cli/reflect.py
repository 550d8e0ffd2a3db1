"""The reflect command."""

import os

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    locate_scope,
    print_json,
    print_text,
    scope_options,
    tell,
)
from backstory.core.errors import InvalidInput

_CALLER_VARIABLES = ("CLAUDE_CODE_SESSION_ID", "CODEX_THREAD_ID")


@click.command()
@click.argument("question", nargs=-1)
@scope_options
@click.option("--style", metavar="S", default="full", help="full, brief, or a section: friction.")
@click.option("--template", metavar="NAME", help="standup, or one of your own.")
@click.option("--save", is_flag=True, help="Keep the reflection as a record.")
@click.option("--trace", is_flag=True, help="Show the steps that led to an answer.")
@common_options
def reflect(
    question: tuple[str, ...],
    scope: str | None,
    project: str | None,
    since: str | None,
    style: str,
    template: str | None,
    save: bool,
    trace: bool,
    bank: str | None,
    as_json: bool,
) -> None:
    """Answer a question with citations, or reflect on a session.

    With no question, it reflects on the latest session, unless you name another or a period.

    \b
    backstory reflect why did we drop the Redis lock
    backstory reflect --style friction --scope session:g7k2m9x4qa
    backstory reflect --since 7d --template standup
    """
    place, project = locate_scope(bank, scope, project)
    caller = next(filter(None, map(os.environ.get, _CALLER_VARIABLES)), None)
    reflector = place.bank.reflector(scope=scope, project=project, since=since, caller=caller)
    if trace and not question:
        raise InvalidInput("--trace is for an answer. Ask a question.")
    if not question:
        made = reflector.reflect(style=style, template=template, save=save)
        text, remarks = made.text, [made.why, made.id and f"Saved as {made.id}."]
    elif save or template or style != "full":
        raise InvalidInput("--save, --style and --template are for a reflection. Ask no question.")
    else:
        found = reflector.answer(" ".join(question), trace=trace)
        text = found.with_citations
        remarks = ["\n".join(found.trace) or found.why, views.elsewhere(found.other_projects)]
    if as_json:
        print_json(found if question else made)
        return
    print_text(text)
    for remark in filter(None, remarks):
        tell(remark)
