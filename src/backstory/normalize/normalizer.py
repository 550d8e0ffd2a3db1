"""Apply events to a bank, idempotently, a small batch at a time."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import assert_never

from msgspec.structs import replace

from backstory.clients import CLIENTS, read_exchange, read_transcript
from backstory.core import time
from backstory.core.errors import UnreadableFile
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
from backstory.core.ids import gist_id
from backstory.core.records import Record
from backstory.core.redact import redact
from backstory.core.sessions import Bookmark, Session
from backstory.core.standing import Mark
from backstory.core.turns import Batch, Origin, Turn
from backstory.lean.checkout import Checkout
from backstory.lean.failures import note_failure, note_success
from backstory.lean.layout import GLOBAL
from backstory.normalize import gists, repeats
from backstory.normalize.attempts import FatalEvent, attempt
from backstory.normalize.consent import Consent
from backstory.normalize.forgetting import forget
from backstory.normalize.fragments import render_fragments
from backstory.normalize.marking import apply_mark
from backstory.normalize.projects import Projects
from backstory.normalize.sessions import Arrival, extend
from backstory.normalize.sieve import Sieve
from backstory.normalize.templating import Templates
from backstory.store import Store

EVENTS_PER_BATCH = 25
_KEPT_AHEAD = 200


class Normalizer:
    def __init__(
        self, store: Store, projects: Projects, templates: Templates, consent: Consent, home: str
    ) -> None:
        self.store, self._consent = store, consent
        self._projects, self.templates, self._home = projects, templates, home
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
                self._follow(event)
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
                self.add(batch, Bookmark(session_id=batch.origin.session_id), arrival)
            case Forget(tombstones=tombstones):
                forget(self.store, self.templates, tombstones)
                self._touched.add(GLOBAL)
            case _:
                assert_never(event)

    def resume(self, transcript: str, session_id: str | None = None) -> Bookmark | None:
        """The transcript's bookmark, if the archive still holds all that it stands for."""
        bookmark = self.store.bookmark(transcript)
        if bookmark is None or session_id not in (None, bookmark.session_id):
            return None
        session = self.store.session(gist_id(bookmark.session_id))
        return bookmark if bookmark.archived <= (session.turns if session else 0) else None

    def move(self, session_id: str, project: str) -> bool:
        """Say whether the session was in another project."""
        session = self.store.session(id := gist_id(session_id))
        if session is None or session.project == project:
            return False
        if gist := self.store.record(id):
            self.store.put_record(replace(gist, project=project))
        self.store.append(replace(session, project=project), ())
        return True

    def is_forgotten(self, session_id: str) -> bool:
        return gist_id(session_id) in self.store.tombstones()

    def add(self, batch: Batch, bookmark: Bookmark, arrival: Arrival) -> int:
        """Archive the batch's new turns and update the gist; returns how many there were."""
        session = self._session(batch.origin, arrival)
        if (allowed := self._allowed(session, batch, arrival)) is None:
            return 0
        new, inherited = repeats.new_turns(self.store, session, allowed, bookmark)
        self._extend(session, allowed.origin, new, arrival, inherited)
        return len(new)

    def would_add(self, batch: Batch, bookmark: Bookmark, arrival: Arrival) -> bool:
        """Whether `add` would archive a turn. It stores nothing, so it needs no lock."""
        session = self.store.session(gist_id(batch.origin.session_id))
        allowed = self._allowed(session, batch, arrival)
        return bool(allowed and repeats.new_turns(self.store, session, allowed, bookmark)[0])

    def _allowed(self, session: Session | None, batch: Batch, arrival: Arrival) -> Batch | None:
        """Without what was said in a pause or has been forgotten; None if that is all of it."""
        if batch.origin.client or arrival.live is not None:  # captured, not handed over
            batch = self._consent.outside_pauses(batch, arrival.at.timestamp())
        sieve, outline = Sieve.of(self.store), _outline(session, batch.origin, batch.turns, arrival)
        if session is None and sieve.refuses(outline):
            return None
        batch = replace(batch, turns=sieve.turns(outline, batch.turns))
        if batch.cursor and sieve.holds(batch.cursor.state):  # so it is read whole next time
            batch = replace(batch, cursor=None)
        return batch

    def _session(self, origin: Origin, arrival: Arrival) -> Session | None:
        """What is known of a session, made again if that was lost and its turns were not."""
        id = gist_id(origin.session_id)
        session = self.store.session(id)
        if session is None and (turns := list(self.store.turns(id))):
            session = replace(extend(None, origin, turns, arrival)[0], turns=turns[-1].number)
            self.store.append(session, [])
        return session

    def _extend(
        self,
        before: Session | None,
        origin: Origin,
        turns: Sequence[Turn],
        arrival: Arrival,
        inherited: int = 0,
    ) -> None:
        if before is None and not turns:
            return
        session, numbered = extend(before, origin, turns, arrival, inherited)
        session = Sieve.of(self.store).session(session)
        if session != before or not gists.is_written(self.store, session):
            self.store.append(session, numbered)
            gists.write_gist(self.store, self.templates, session, numbered)

    def _follow(self, event: Stop | PreCompact) -> None:
        checkout = Checkout(**event.checkout)
        if self.is_forgotten(event.session_id) or self._consent.excludes(checkout):
            return
        arrival = Arrival(
            project=self._projects.identify(checkout, create=True),
            at=time.from_timestamp(event.at),
            branch=redact(checkout.branch),
            stopped=isinstance(event, Stop),
            live=not event.last,
        )
        said = read_exchange(event.prompt, event.answer, arrival.at)
        before = self.store.session(gist_id(event.session_id))
        said = self._consent.of_exchange(said, before, event.at)
        if event.transcript and not self._read_on(event, arrival):
            return
        origin = Origin(session_id=event.session_id, client=event.client, folder=checkout.folder)
        session = self._session(origin, arrival)
        sieve, outline = Sieve.of(self.store), _outline(session, origin, said, arrival)
        if session or not sieve.refuses(outline):
            said = repeats.beyond_transcript(self.store, session, sieve.turns(outline, said))
            self._extend(session, origin, said, arrival)

    def _read_on(self, event: Stop | PreCompact, arrival: Arrival) -> bool:
        """False if the session began in an excluded project, and has only wandered out of it."""
        bookmark = self.resume(event.transcript, event.session_id)
        bookmark = bookmark or Bookmark(session_id=event.session_id)
        skipped, understood, part = 0, 0, f"the reader of {event.client}"
        try:
            for batch in read_transcript(
                Path(event.transcript),
                client=event.client if event.client in CLIENTS else None,
                session_id=event.session_id,
                cursor=bookmark.cursor,
                spool=event.spool and (Path(event.spool[0]), event.spool[1]),
            ):
                if self._consent.excludes_folder(batch.origin.folder):
                    return False
                folder = batch.origin.folder or event.checkout["folder"]
                origin = replace(batch.origin, session_id=event.session_id, folder=folder)
                self.add(replace(batch, origin=origin), bookmark, arrival)
                skipped, understood = skipped + batch.skipped, understood + len(batch.turns)
        except UnreadableFile as error:
            # Otherwise there was no file or database yet, as in a session ended at once.
            if event.spool or Path(event.transcript).parent.is_file():
                note_failure(self._home, part, str(error))
        if skipped:  # if nothing else is ever found, the client has changed its format
            message = f"Skipped {skipped} unreadable line(s) of {event.transcript}."
            note_failure(self._home, part, message)
        if understood:
            note_success(self._home, part)
        if bookmark.cursor:
            # Of what a whole transcript has not given, only the latest turns can still come.
            bookmark.ahead = bookmark.ahead[-_KEPT_AHEAD:]
            self.store.put_bookmark(event.transcript, bookmark)
        return True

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


def _outline(
    known: Session | None, origin: Origin, turns: Sequence[Turn], arrival: Arrival
) -> Session:
    """Enough of a session to tell what was forgotten of it."""
    return known or extend(None, origin, [turn for turn in turns if turn.at][:1], arrival)[0]
