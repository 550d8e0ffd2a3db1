"""Commands that look things up: recall, reflect, show and context."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    open_home,
    print_json,
    print_result,
    print_styled,
    print_text,
    project_option,
    scope_options,
    tell,
)
from backstory.core.errors import InvalidInput
from backstory.core.filters import HITS
from backstory.local.layout import HOME_FOLDER

if TYPE_CHECKING:
    from backstory.home import Place

section = click.Group("Look up")


@section.command()
@click.argument("query", nargs=-1)
@scope_options
@click.option("--until", metavar="T", help="The same, for the other end.")
@click.option(
    "--type", "types", metavar="T", multiple=True, help="turn, or a record's: gist, note, summary…"
)
@click.option("--section", metavar="S", help="Only this section of records: open-threads.")
@click.option("--file", metavar="PATH", help="Only the sessions that changed this file.")
@click.option("--history", is_flag=True, help="Include what is superseded or closed.")
@click.option("--explain", is_flag=True, help="Show what each feature added to each score.")
@click.option(
    "--limit", metavar="N", type=int, help=f"Hits: by default {HITS}, or all of a period."
)
@common_options
def recall(
    query: tuple[str, ...],
    scope: str | None,
    project: str | None,
    since: str | None,
    until: str | None,
    types: tuple[str, ...],
    section: str | None,
    file: str | None,
    history: bool,
    explain: bool,
    limit: int | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """Search the memories; with no query, list the newest gists.

    \b
    backstory recall why did we drop the Redis lock
    backstory recall what did I work on last week
    backstory recall --file billing/webhooks.py
    backstory recall --section open-threads --since 2w
    """
    from backstory.recall.preload import preload_model

    preload_model(text := " ".join(query))  # it loads while the rest is imported
    from backstory.recall.operations import recall

    home = open_home()
    result = recall(
        home,
        text,
        bank_id=bank,
        scope=scope,
        project=project,
        since=since,
        until=until,
        types=types,
        section=section,
        file=os.path.abspath(file) if file and os.path.exists(file) else file,
        limit=limit,
        history=history,
        explain=explain,
    )
    if as_json:
        print_json(result)
    elif limit is None and len(result.hits) > HITS:  # a long period
        print_styled("\n".join(map(views.headline, result.hits)))
    elif result.hits:
        if not result.relevant:
            tell("Nothing relevant found. These come nearest:\n")
        here = home.locate(bank, project, scope).project
        others = any(hit.project != here for hit in result.hits)
        shown = [views.hit(hit, with_project=others, query=text) for hit in result.worth_showing]
        print_styled("\n\n".join(shown))
    else:
        tell(_nothing_found(home.locate(bank, project, scope), scope))
    if result.omitted:
        tell(f"{result.omitted:,} earlier ones are left out. Raise --limit to see them.")
    if result.other_projects:
        tell(views.elsewhere(result.other_projects))


def _nothing_found(place: Place, scope: str | None) -> str:
    projects = place.bank.read(lambda store: store.search.projects())
    if not projects:
        return f"Nothing found: the bank {place.bank.name} is empty. `backstory setup` fills it."
    if place.project in (None, *projects):
        scope = scope or (place.project and f"project {place.project}")
        return f"Nothing found in {scope or 'any project'}."
    return f"Nothing found: {place.project} has no memories. These do: {', '.join(projects[:20])}."


@section.command()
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
    from backstory.reflect.operations import reflect, reflect_session

    home = open_home()
    if trace and not question:
        raise InvalidInput("--trace is for an answer. Ask a question.")
    if not question:
        made = reflect_session(
            home, scope, since, style, save, bank_id=bank, project=project, template=template
        )
        text, remarks = made.text, [made.why, made.id and f"Saved as {made.id}."]
    elif save or template or style != "full":
        raise InvalidInput("--save, --style and --template are for a reflection. Ask no question.")
    else:
        found = reflect(
            home,
            " ".join(question),
            bank_id=bank,
            scope=scope,
            project=project,
            since=since,
            trace=trace,
        )
        text = found.with_citations
        remarks = ["\n".join(found.trace) or found.why, views.elsewhere(found.other_projects)]
    if as_json:
        print_json(found if question else made)
        return
    print_text(text)
    for remark in filter(None, remarks):
        tell(remark)


@section.command()
@click.argument("id")
@common_options
def show(id: str, bank: str | None, as_json: bool) -> None:
    """Print a record, a section, or a turn with its neighbours.

    \b
    backstory show g7k2m9x4qa
    backstory show g7k2m9x4qa#open-threads
    backstory show g7k2m9x4qa:t19
    """
    from backstory.recall.operations import expand, record_files

    found = expand(home := open_home(), id, bank_id=bank)
    files = [] if found.type == "turn" else record_files(home, found.id, bank_id=bank)
    print_result(found, as_json, views.expansion(found, files))


@section.command()
@click.option("--last", is_flag=True, help="All that the last session here was given, and why.")
@click.option("--client", metavar="NAME", help="For this client: without what it loads by itself.")
@project_option()
@common_options
def context(
    last: bool, client: str | None, project: str | None, bank: str | None, as_json: bool
) -> None:
    """Print the brief that a new session here would be given.

    \b
    backstory context --client codex
    backstory context --last
    """
    from backstory.brief.operations import context, last_given

    if client and last:
        raise InvalidInput("--client is for the next session's brief. Leave out --last.")
    if client:
        from backstory.clients.table import CLIENTS  # slow to import

        if client not in CLIENTS:
            raise InvalidInput(f"There is no client named {client!r}. Use {', '.join(CLIENTS)}.")
    home = open_home().for_caller(client=client or "")
    name = home.locate(bank, project).project or HOME_FOLDER
    if last:
        given = last_given(home, bank_id=bank, project=project)
        text = views.deliveries(given)
        result = {"context": "\n".join(each.text for each in given), "given": given}
    else:
        text = context(home, bank_id=bank, project=project)
        result = {"context": text}
    if as_json:
        print_json(result)
    elif text:
        print_text(text)
    elif last:
        tell(f"No brief of {name} is on record: none was given yet, or `forget` has cleared them.")
    else:
        tell(
            f"There is nothing to tell of the project {name} yet. `backstory status` lists others."
        )
