"""Apply events to a bank, idempotently, a small batch at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

from backstory.core import time
from backstory.core.events import (
    Conversation,
    Event,
    Forget,
    Marked,
    Note,
    PreCompact,
    Reflect,
    Revised,
    Start,
    Stop,
)
from backstory.core.records import Record
from backstory.core.sessions import Bookmark
from backstory.core.standing import Mark
from backstory.lean.checkout import Checkout
from backstory.lean.layout import GLOBAL
from backstory.normalize.archiving import Archiver
from backstory.normalize.attempts import FatalEvent, attempt
from backstory.normalize.consent import Consent
from backstory.normalize.following import Follower
from backstory.normalize.forgetting import forget
from backstory.normalize.fragments import render_fragments
from backstory.normalize.marking import apply_mark
from backstory.normalize.projects import Projects
from backstory.normalize.sessions import Arrival
from backstory.normalize.sieve import Sieve
from backstory.normalize.templating import Templates
from backstory.store import Store

EVENTS_PER_BATCH = 25
TURNS_PER_BATCH = 4000  # of an import or a merge: a few tenths of a second under the lock


class Normalizer:
    def __init__(
        self, store: Store, projects: Projects, templates: Templates, consent: Consent, home: str
    ) -> None:
        self.store, self.templates = store, templates
        self.archiver = Archiver(store, templates, consent)
        self._follower = Follower(store, self.archiver, projects, consent, home)
        self._projects, self._home = projects, home
        self._touched: set[str] = set()
        self.applied = 0
        self.failures: dict[str, str] = {}  # event -> reason

    def drain(self, wait: float | None = None) -> None:
        """Apply the events that are pending now, and take in what changed on disk."""
        awaited = set(self.store.pending())
        while True:
            with self.batch(wait):
                pass
            if awaited.isdisjoint(self.store.pending()):
                return

    @contextmanager
    def batch(self, wait: float | None = None) -> Iterator[set[str]]:
        """Write under the lock. Pending events go first, so an import cannot starve a session.

        Gives the set of projects whose briefs are rendered again at the end.
        """
        with self.store.writing(wait) as self._touched:
            for name in self.store.pending()[:EVENTS_PER_BATCH]:
                if isinstance(self._settle(name), FatalEvent):
                    break  # commit that, in case another one follows
            yield self._touched
            for project in sorted(self._touched):
                self.store.put_fragments(project, *render_fragments(self.store, project))

    def _settle(self, name: str) -> Exception | None:
        """Apply an event, or set it aside and return why."""
        try:
            with attempt(self._home, name):
                self._apply(self.store.event(name))
        except Exception as error:
            if self.store.is_own_failure(error):  # the event is sound, and stays pending
                raise
            self.failures[name] = f"{type(error).__name__}: {error}"
            self.store.settle(name, self.failures[name])
            return error
        self.applied += 1
        self.store.settle(name)
        return None

    def _apply(self, event: Event) -> None:
        match event:
            case Stop() | PreCompact():
                self._follower.follow(event)
            case Start(checkout=checkout):
                project = self._projects.identify(Checkout(**checkout), create=True)
                self._touched |= {project, GLOBAL}
            case Note(record=record, once=True) if self.store.search.twin(record):
                pass
            case Note(record=record) | Reflect(record=record):
                self.keep(record, None)
            case Revised(record=record, before=before):
                self.keep(record, before)
            case Marked(mark=mark, reason=reason):
                self.mark(mark, reason)
            case Conversation(batch=batch, project=project, at=at, metadata=metadata):
                arrival = Arrival(project=project, at=time.from_timestamp(at), metadata=metadata)
                self.archiver.add(batch, Bookmark(session_id=batch.origin.session_id), arrival)
            case Forget(tombstones=tombstones):
                forget(self.store, self.templates, tombstones)
                self._touched.add(GLOBAL)
            case _:
                assert_never(event)

    def mark(self, mark: Mark, reason: str = "") -> None:
        self._touched |= apply_mark(self.store, mark, reason)

    def keep(self, record: Record, before: Record | None) -> bool:
        """Write a record if the one that stands is still `before`; say whether it was written."""
        rest = Sieve.of(self.store).record(record)  # some may be forgotten since it was made
        if not rest or self.store.record(rest.id) != before:
            return False
        self.store.put_record(rest)
        if rest.type == "observation":  # it may be a rule that holds in every project
            self._touched.add(GLOBAL)
        return True
