"""The writer holds a bank's lock, and hands each event of the inbox to the operation that owns it.

Applying an event twice changes nothing, so a batch that is cut short can be run again.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import assert_never

from backstory.brief.cache import ranked_observations, render_brief_cache, render_observations
from backstory.core import time
from backstory.core.events import (
    Conversation,
    Event,
    Forget,
    Note,
    PreCompact,
    Reflect,
    Revised,
    Start,
    StatusChanged,
    Stop,
)
from backstory.core.records import Record
from backstory.core.sessions import Bookmark
from backstory.core.statuses import StatusChange
from backstory.curate.status_changes import apply_status_change
from backstory.forget.plan import ForgetPlan, apply_plan, plan_forgetting
from backstory.gist.write import Templates
from backstory.home.bank import Bank
from backstory.local.files import open_private, read_file, remove
from backstory.local.layout import GLOBAL, local, tag
from backstory.local.repository import Checkout
from backstory.retain.archive import Archiver, Arrival
from backstory.store import Store

EVENTS_PER_BATCH = 25
TURNS_PER_BATCH = 4000  # of an import or a merge: a few tenths of a second under the lock

_FATAL_ATTEMPTS = 2  # one may be chance: a shutdown, or an impatient person


class Writer:
    def __init__(self, bank: Bank, store: Store) -> None:
        self._projects, self._home = bank.projects, bank.layout.home
        self.store, self.templates = store, Templates(self._home, bank.template_folders)
        self.archiver = Archiver(store, self.templates, bank.policy)
        self._bank = bank
        self._touched: set[str] = set()
        self.applied = 0
        self.failures: dict[str, str] = {}  # event -> reason

    def drain(self, wait: float | None = None) -> None:
        """Apply the events that are pending now, and take in what changed on disk."""
        awaited = set(self.store.inbox.pending())
        while True:
            with self.batch(wait):
                pass
            if awaited.isdisjoint(self.store.inbox.pending()):
                return

    @contextmanager
    def batch(self, wait: float | None = None) -> Iterator[set[str]]:
        """Write under the lock. Pending events go first, so an import cannot starve a session.

        Gives the set of projects whose briefs are rendered again at the end.
        """
        with self.store.writing(wait) as self._touched:
            self.store.note_misdated_tombstones()
            for name in self.store.inbox.pending()[:EVENTS_PER_BATCH]:
                if isinstance(self._settle(name), FatalEvent):
                    break  # commit that, in case another one follows
            yield self._touched
            if files := self.store.files:
                for project in sorted(self._touched):
                    known = ranked_observations(self.store, project)
                    files.put_brief_cache(project, *render_brief_cache(self.store, project, known))
                    files.put_observations(project, render_observations(self.store, project, known))

    def _settle(self, name: str) -> Exception | None:
        """Apply an event, or set it aside and return why."""
        try:
            with attempt(self._home, name):
                self._apply(self.store.inbox.read(name))
        except Exception as error:
            if self.store.is_own_failure(error):  # the event is sound, and stays pending
                raise
            self.failures[name] = f"{type(error).__name__}: {error}"
            self.store.inbox.settle(name, self.failures[name])
            return error
        self.applied += 1
        self.store.inbox.settle(name)
        return None

    def _apply(self, event: Event) -> None:
        match event:
            case Stop() | PreCompact():
                self._follow(event)
            case Start(checkout=checkout):
                project = self._projects.identify(Checkout.of_event(checkout), create=True)
                self._touched |= {project, GLOBAL}
            case Note(record=record, once=True) if self.store.search.twin(record):
                pass
            case Note(record=record) | Reflect(record=record):
                self.keep(record, None)
            case Revised(record=record, before=before):
                self.keep(record, before)
            case StatusChanged(change=change, reason=reason):
                self.change_status(change, reason)
            case Conversation(batch=batch, project=project, at=at, metadata=metadata):
                arrival = Arrival(
                    project=project, at=time.from_timestamp(at), metadata=metadata, is_sent=True
                )
                self.archiver.add(batch, Bookmark(session_id=batch.origin.session_id), arrival)
            case Forget(tombstones=tombstones):
                self.forget(plan_forgetting(self.store, tombstones))
            case _:
                assert_never(event)

    def _follow(self, event: Stop | PreCompact) -> None:
        from backstory.retain.follow import Follower  # the readers are slow to import

        bank = self._bank
        Follower(self.store, self.archiver, bank.projects, bank.policy, bank.layout).follow(event)

    def forget(self, plan: ForgetPlan) -> None:
        apply_plan(self.store, self.templates, plan)
        self._touched.add(GLOBAL)

    def change_status(self, change: StatusChange, reason: str = "") -> None:
        self._touched |= apply_status_change(self.store, change, reason)

    def keep(self, record: Record, before: Record | None) -> bool:
        """Write a record if the one that stands is still `before`; say whether it was written."""
        if self.store.record(record.id) != before or not self.store.put_record(record):
            return False
        if record.type == "observation":  # it may be a rule that holds in every project
            self._touched.add(GLOBAL)
        return True


class FatalEvent(Exception):
    pass


@contextmanager
def attempt(home: str, event: str) -> Iterator[None]:
    """Raises FatalEvent, once, in place of an attempt that would go the way of those before."""
    path = os.path.join(local(home, "attempts"), tag(event))
    try:
        if len(read_file(path) or b"") >= _FATAL_ATTEMPTS:
            raise FatalEvent(
                f"{_FATAL_ATTEMPTS} processes ended while applying it, perhaps for lack of memory"
            )
        with suppress(OSError), open_private(path, append=True) as file:
            file.write(b".")
        yield
    finally:
        with suppress(OSError):
            remove(path)
