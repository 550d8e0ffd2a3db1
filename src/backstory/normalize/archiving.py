"""Add to the archive what is new and may be kept, and bring the gist up to date."""

from collections.abc import Sequence

from msgspec.structs import replace

from backstory.core.ids import gist_id
from backstory.core.sessions import Bookmark, Session
from backstory.core.turns import Batch, Origin, Turn
from backstory.normalize import gists, repeats
from backstory.normalize.consent import Consent
from backstory.normalize.sessions import Arrival, extend
from backstory.normalize.sieve import Sieve
from backstory.normalize.templating import Templates
from backstory.store import Store


class Archiver:
    """What it writes, it writes within a batch of the normalizer."""

    def __init__(self, store: Store, templates: Templates, consent: Consent) -> None:
        self._store, self._templates, self._consent = store, templates, consent

    def resume(self, transcript: str, session_id: str | None = None) -> Bookmark | None:
        """The transcript's bookmark, if the archive still holds all that it stands for."""
        bookmark = self._store.bookmark(transcript)
        if bookmark is None or session_id not in (None, bookmark.session_id):
            return None
        session = self._store.session(gist_id(bookmark.session_id))
        return bookmark if bookmark.archived <= (session.turns if session else 0) else None

    def move(self, session_id: str, project: str) -> bool:
        """Say whether the session was in another project."""
        session = self._store.session(id := gist_id(session_id))
        if session is None or session.project == project:
            return False
        if gist := self._store.record(id):
            self._store.put_record(replace(gist, project=project))
        self._store.append(replace(session, project=project), ())
        return True

    def is_forgotten(self, session_id: str) -> bool:
        return gist_id(session_id) in self._store.tombstones()

    def add(self, batch: Batch, bookmark: Bookmark, arrival: Arrival) -> int:
        """Archive the batch's new turns and update the gist; returns how many there were."""
        session = self._session(batch.origin, arrival)
        if (allowed := self._allowed(session, batch, arrival)) is None:
            return 0
        new, inherited = repeats.new_turns(self._store, session, allowed, bookmark)
        self._extend(session, allowed.origin, new, arrival, inherited)
        return len(new)

    def would_add(self, batch: Batch, bookmark: Bookmark, arrival: Arrival) -> bool:
        """Whether `add` would archive a turn. It stores nothing, so it needs no lock."""
        session = self._store.session(gist_id(batch.origin.session_id))
        allowed = self._allowed(session, batch, arrival)
        return bool(allowed and repeats.new_turns(self._store, session, allowed, bookmark)[0])

    def add_exchange(self, origin: Origin, said: Sequence[Turn], arrival: Arrival) -> None:
        """Archive those of a hook's own words that its transcript has not given."""
        session = self._session(origin, arrival)
        sieve, outline = Sieve.of(self._store), _outline(session, origin, said, arrival)
        if session or not sieve.refuses(outline):
            new = repeats.beyond_transcript(self._store, session, sieve.turns(outline, said))
            self._extend(session, origin, new, arrival)

    def _allowed(self, session: Session | None, batch: Batch, arrival: Arrival) -> Batch | None:
        """Without what was said in a pause or has been forgotten; None if that is all of it."""
        if batch.origin.client or arrival.live is not None:  # captured, not handed over
            batch = self._consent.outside_pauses(batch, arrival.at.timestamp())
        sieve, outline = (
            Sieve.of(self._store),
            _outline(session, batch.origin, batch.turns, arrival),
        )
        if session is None and sieve.refuses(outline):
            return None
        batch = replace(batch, turns=sieve.turns(outline, batch.turns))
        if batch.cursor and sieve.holds(batch.cursor.state):  # so it is read whole next time
            batch = replace(batch, cursor=None)
        return batch

    def _session(self, origin: Origin, arrival: Arrival) -> Session | None:
        """What is known of a session, made again if that was lost and its turns were not."""
        id = gist_id(origin.session_id)
        session = self._store.session(id)
        if session is None and (turns := list(self._store.turns(id))):
            session = replace(extend(None, origin, turns, arrival)[0], turns=turns[-1].number)
            self._store.append(session, [])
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
        session = Sieve.of(self._store).session(session)
        if session != before or not gists.is_written(self._store, session):
            self._store.append(session, numbered)
            gists.write_gist(self._store, self._templates, session, numbered)


def _outline(
    known: Session | None, origin: Origin, turns: Sequence[Turn], arrival: Arrival
) -> Session:
    """Enough of a session to tell what was forgotten of it."""
    return known or extend(None, origin, [turn for turn in turns if turn.at][:1], arrival)[0]
