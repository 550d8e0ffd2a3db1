"""Commands that look after the store."""

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    locate,
    print_json,
    print_result,
    print_text,
    progress_bar,
    tell,
)
from backstory.core.text import count


@click.command()
@common_options
def status(bank: str | None, as_json: bool) -> None:
    """Say what the store holds, and what has gone wrong."""
    from backstory.lean.checkout import working_checkout

    place = locate(bank)
    report, link = place.bank.status(), place.bank.sync_link()
    excluded = place.bank.consent.excludes(working_checkout())
    print_result(report, as_json, views.status(report, place.project, link, excluded=excluded))


@click.command()
@common_options
def normalize(bank: str | None, as_json: bool) -> None:
    """Apply the events that wait in the inbox. Hooks do this by themselves."""
    chosen = locate(bank).bank
    applied, failures = chosen.normalize()
    for name, reason in failures.items():
        tell(f"The event {name} failed ({reason}). It is kept in {chosen.failed_events}.")
    print_result(
        {"applied": applied, "failed": len(failures)},
        as_json,
        f"Applied {count(applied, 'event')}. The inbox is empty.",
    )


@click.command()
@common_options
def reindex(bank: str | None, as_json: bool) -> None:
    """Rebuild the index from the records and the archive."""
    chosen = locate(bank).bank
    for problem in chosen.reindex():
        tell(problem)
    with progress_bar() as on_progress:
        chosen.embed(fetch=True, on_progress=on_progress)
    report = chosen.status()
    if as_json:
        print_json(report)
    else:
        records = count(sum(report.records.values()), "record")
        print_text(f"Indexed {records} and {count(report.sessions, 'session')}.")
