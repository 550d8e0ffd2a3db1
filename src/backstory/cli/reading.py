"""Commands that look things up."""

import os

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    locate,
    locate_scope,
    print_json,
    print_styled,
    print_text,
    project_option,
    scope_options,
    tell,
)
from backstory.lean.layout import GLOBAL

NEAREST = 3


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
@click.option("--limit", metavar="N", type=int, default=10, show_default=True, help="Hits.")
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
    limit: int,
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
    elif result.hits:
        elsewhere = any(hit.project != place.project for hit in result.hits)
        if not result.relevant:
            tell("Nothing relevant found. These come nearest:\n")
        shown = result.hits if result.relevant else result.hits[:NEAREST]
        print_styled("\n\n".join(views.hit(h, with_project=elsewhere, query=text) for h in shown))
    else:
        where = scope or (f"project {place.project}" if place.project else "any project")
        tell(f"Nothing found in {where}.")
    if result.other_projects:
        tell(
            f"There are matches in {', '.join(result.other_projects)}. Add --scope all to see them."
        )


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
    found = locate(bank).bank.expand(id)
    if as_json:
        print_json(found)
    else:
        print_text(views.expansion(found))


@click.command()
@click.option("--last", is_flag=True, help="What the last session here was told.")
@project_option("For this project, not the working folder's.")
@common_options
def context(last: bool, project: str | None, bank: str | None, as_json: bool) -> None:
    """Print the brief that a new session here would be given."""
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
