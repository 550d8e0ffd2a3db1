"""Distil a bank's projects. The steps are imported only when one is due, as they are many."""

import os
from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime
from functools import partial

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.filters import EVERY, Filter, parse_scope
from backstory.core.ids import Address
from backstory.core.records import DERIVED_TYPES, REFRESHED_TYPES
from backstory.core.results import Distilled
from backstory.distill import schedule
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.llm.model import model_name
from backstory.local.files import make_folder
from backstory.local.layout import GLOBAL
from backstory.privacy.policy import check_may_write
from backstory.recall.search import Finder
from backstory.store import Store


def distill(
    home: Home,
    *,
    bank_id: str | None = None,
    scope: str | None = None,
    project: str | None = None,
    sessions: int | None = None,
    now: datetime | None = None,
) -> Distilled:
    """Learn from sessions, close finished threads, and refresh summaries and mental models.

    A language model reads those of each project's latest 50 sessions that it has not read yet.
    With `sessions`, it reads that many unread ones, the latest of all the projects together.
    """
    if sessions is not None and sessions < 0:
        raise InvalidInput("`sessions` cannot be negative.")
    place = home.locate(bank_id, project, scope)
    check_may_write(home.caller)
    where = parse_scope(scope, place.project)
    if where.session_id:
        raise InvalidInput("Distillation works on projects. Use project:NAME, global or all.")
    return _distill(place.bank, where.projects, time.given_or_now(now), sessions=sessions)


def distill_due(bank: Bank) -> Distilled:
    """For a worker: only the sessions that are over, and the projects that they changed."""
    return _distill(bank, None, time.now(), only_due=True)


def refresh_derived(bank: Bank, projects: Iterable[str]) -> None:
    """At once, and with no model, so at no cost."""
    for name in projects:
        _distill(bank, (name, GLOBAL), time.now(), use_model=False)


def _distill(
    bank: Bank,
    projects: Collection[str] | None,
    now: datetime,
    *,
    sessions: int | None = None,
    only_due: bool = False,
    use_model: bool = True,
) -> Distilled:
    result, has_model = Distilled(), use_model and model_name(bank.settings)

    def run(store: Store) -> None:
        learned: set[str] = set()
        if has_model:
            from backstory.distill.learning import learn

            queue = schedule.Queue(bank, store, now)
            unread = queue.due() if only_due else queue.latest(projects, sessions)
            learned = learn(bank, store, queue, unread, result)
        for name in store.search.projects():
            is_due = not only_due or name in learned or schedule.is_due(store, name, now)
            if name in (projects or [name]) and is_due:
                from backstory.distill.run import Run

                model = bank.model() if use_model else None
                Run(bank.writer(store), name, result).all(
                    partial(Finder.of, bank, store, now), model, bank.settings.agentic_reflect
                )

    with _alone(bank) if has_model else nullcontext():
        bank.read(run)
    if result != Distilled():
        bank.embed(Filter(types=DERIVED_TYPES))
    return result


def _alone(bank: Bank) -> AbstractContextManager[object]:
    """A command and a worker that ran at once would each pay for the same sessions."""
    from filelock import FileLock

    make_folder(os.path.dirname(bank.layout.learning_lock))
    return FileLock(bank.layout.learning_lock, mode=0o600)


def distilled_near(bank: Bank, id: str) -> list[str]:
    """The projects in which something may have been distilled from this memory."""

    def having(store: Store) -> list[str]:
        source = store.search.source(Address.parse(id).base)
        own = None if source is None or source.project == GLOBAL else (source.project,)
        where = Filter(projects=own, types=REFRESHED_TYPES)
        return sorted({record.project for record in store.records(where, EVERY)})

    return bank.read(having)
