"""Distil a bank's projects. The steps are imported only when one is due, as they are many."""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.filters import EVERY, Filter, parse_scope
from backstory.core.ids import parse_address
from backstory.core.records import DERIVED_TYPES, REFRESHED_TYPES
from backstory.core.results import Distilled
from backstory.distill import schedule
from backstory.home.bank import Access
from backstory.local.layout import GLOBAL
from backstory.store import Store


def distill(
    access: Access,
    *,
    scope: str | None = None,
    project: str | None = None,
    now: datetime | None = None,
    only_due: bool = False,
    use_model: bool = True,
) -> Distilled:
    at, result = time.given_or_now(now), Distilled()
    where = parse_scope(scope, project)
    if where.session_id:
        raise InvalidInput("Distillation works on projects. Use project:NAME, global or all.")

    def run(store: Store) -> None:
        for name in store.search.projects():
            if name not in (where.projects or [name]):
                continue
            if not only_due or schedule.is_due(store, name, at):
                from backstory.distill.run import Run

                model = access.model() if use_model else None
                Run(access.writer(store), name, result).all(
                    partial(access.finder, store, at), model, access.settings.agentic_reflect
                )

    access.read(run)
    if result != Distilled():
        access.embed(Filter(types=DERIVED_TYPES))
    return result


def refresh_derived(access: Access, projects: Iterable[str]) -> None:
    """At once, and with no model, so at no cost."""
    for name in projects:
        distill(access, project=name, use_model=False)


def distilled_near(access: Access, id: str) -> list[str]:
    """The projects in which something may have been distilled from this memory."""

    def having(store: Store) -> list[str]:
        source = store.search.source(parse_address(id).base)
        own = None if source is None or source.project == GLOBAL else (source.project,)
        where = Filter(projects=own, types=REFRESHED_TYPES)
        return sorted({record.project for record in store.search.records(where, EVERY)})

    return access.read(having)
