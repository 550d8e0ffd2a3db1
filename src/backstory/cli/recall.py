"""Commands that look things up."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    locate,
    locate_scope,
    print_json,
    print_result,
    print_styled,
    print_text,
    project_option,
    scope_options,
    tell,
)
from backstory.core.filters import HITS
from backstory.local.layout import GLOBAL

if TYPE_CHECKING:
    from backstory.home import Place


@click.command()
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
    place, project = locate_scope(bank, scope, project)
    text = " ".join(query)
    result = place.bank.recall(
        text,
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
        others = any(hit.project != place.project for hit in result.hits)
        shown = [views.hit(hit, with_project=others, query=text) for hit in result.worth_showing]
        print_styled("\n\n".join(shown))
    else:
        tell(_nothing_found(place, scope or (project and f"project {project}")))
    if result.omitted:
        tell(f"{result.omitted:,} earlier ones are left out. Raise --limit to see them.")
    if result.other_projects:
        tell(views.elsewhere(result.other_projects))


def _nothing_found(place: Place, scope: str | None) -> str:
    projects = place.bank.projects()
    if not projects:
        return f"Nothing found: the bank {place.bank.name} is empty. `backstory setup` fills it."
    if place.project in (None, *projects):
        return f"Nothing found in {scope or 'any project'}."
    return f"Nothing found: {place.project} has no memories. These do: {', '.join(projects[:20])}."


@click.command()
@click.argument("id")
@common_options
def show(id: str, bank: str | None, as_json: bool) -> None:
    """Print a record, a section, or a turn with its neighbours.

    \b
    backstory show g7k2m9x4qa
    backstory show g7k2m9x4qa#open-threads
    backstory show g7k2m9x4qa:t19
    """
    chosen = locate(bank).bank
    found = chosen.expand(id)
    files = [] if found.type == "turn" else chosen.files(found.id)
    print_result(found, as_json, views.expansion(found, files))


@click.command()
@click.option("--last", is_flag=True, help="What the last session here was told.")
@project_option()
@common_options
def context(last: bool, project: str | None, bank: str | None, as_json: bool) -> None:
    """Print the brief that a new session here would be given.

    \b
    backstory context --last
    """
    place = locate(bank, project)
    name = place.project or GLOBAL
    if last:
        brief = place.bank.last_brief(name)
    else:
        brief = place.bank.context(project=name, branch=place.branch)
    if as_json:
        print_json({"context": brief})
    elif brief:
        print_text(brief)
    elif last:
        tell(f"No session of the project {name} has been given a brief yet.")
    else:
        tell(
            f"There is nothing to tell of the project {name} yet. `backstory status` lists others."
        )
