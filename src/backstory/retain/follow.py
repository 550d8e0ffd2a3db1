"""Follow a live session: read on in its transcript when a hook says that it has gone on."""

from datetime import timedelta
from pathlib import Path

from msgspec.structs import replace

from backstory.clients.messages import read_exchange
from backstory.clients.table import CLIENTS
from backstory.clients.transcript import read_transcript
from backstory.core import time
from backstory.core.errors import UnreadableFile
from backstory.core.events import (
    PreCompact,
    Stop,
)
from backstory.core.ids import gist_id
from backstory.core.sessions import Bookmark, Origin
from backstory.local.layout import Layout
from backstory.local.problems import note_failure, note_success
from backstory.local.projects import Projects
from backstory.local.repository import Checkout, read_checkout
from backstory.privacy.policy import CapturePolicy, only_of
from backstory.privacy.redact import redact
from backstory.retain.archive import Archiver, Arrival
from backstory.store import Store

_KEPT_AHEAD = 200
# Clients that record a hook's feedback as a prompt, and how late their times can be.
_FEEDBACK_AS_PROMPT = {"gemini": timedelta(), "cursor": timedelta(minutes=1)}


class Follower:
    def __init__(
        self,
        store: Store,
        archiver: Archiver,
        projects: Projects,
        policy: CapturePolicy,
        layout: Layout,
    ) -> None:
        self._store, self._archiver, self._projects = store, archiver, projects
        self._policy, self._home, self._bank = policy, layout.home, layout.bank

    def follow(self, event: Stop | PreCompact) -> None:
        checkout = Checkout.of_event(event.checkout)
        if self._archiver.is_forgotten(event.session_id) or self._policy.excludes(checkout):
            return
        arrival = Arrival(
            project=self._projects.identify(checkout, create=True),
            at=time.from_timestamp(event.at),
            branch=redact(checkout.branch),
            stopped=isinstance(event, Stop),
            live=not event.last,
        )
        said = read_exchange(event.prompt, event.answer, arrival.at)
        before = self._store.session(gist_id(event.session_id))
        said = self._policy.of_exchange(said, before, event.at)
        bank = self._bank_of(event, checkout)
        if (self._read_on(event, arrival, bank) if event.transcript else bank) != self._bank:
            return
        origin = Origin(session_id=event.session_id, client=event.client, folder=checkout.folder)
        self._archiver.add_exchange(origin, said, arrival)
        if event.continued and (slack := _FEEDBACK_AS_PROMPT.get(event.client)) is not None:
            typed = next((turn.text for turn in said if turn.role == "user"), "")
            self._archiver.take_as_feedback(event.session_id, arrival.at + slack, typed)

    def _bank_of(self, event: Stop | PreCompact, checkout: Checkout) -> str:
        is_chosen = event.bank_named or not self._policy.has_banks
        return self._bank if is_chosen else self._policy.bank_of(checkout)

    def _read_on(self, event: Stop | PreCompact, arrival: Arrival, bank: str | None) -> str | None:
        """Returns the bank, if any, that the hook's own words belong in."""
        here = self._policy.mapped_bank(Checkout.of_event(event.checkout))
        bookmark = self._archiver.resume(event.transcript, event.session_id)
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
                if self._policy.excludes_folder(batch.origin.folder):
                    return None  # it has only wandered out of it
                folder = batch.origin.folder or event.checkout["folder"]
                origin = replace(batch.origin, session_id=event.session_id, folder=folder)
                began = read_checkout(folder)
                own = self._bank_of(event, began)
                batch, banks = self._policy.divide(
                    replace(batch, origin=origin), own, takes_all=event.bank_named
                )
                if (
                    batch.moves and began.fingerprint and own == self._bank
                ):  # even in its first turn
                    arrival = replace(arrival, project=self._projects.identify(began, create=True))
                self._archiver.add(only_of(self._bank, batch, banks), bookmark, arrival)
                bank = banks[-1] if event.bank_named else banks[-1] and (here or banks[-1])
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
            self._store.put_bookmark(event.transcript, bookmark)
        return bank
