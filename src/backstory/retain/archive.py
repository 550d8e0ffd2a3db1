"""Add turns to a session."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from backstory.core.ids import gist_id
from backstory.core.sessions import Batch, Bookmark, Origin, Session, Turn, context_turn
from backstory.gist.write import (
    Templates,
    drop_fallen_lines,
    is_written,
    write_gist,
    write_gist_anew,
)
from backstory.privacy.policy import CapturePolicy
from backstory.retain import repeats, rewinds
from backstory.store import Store
from backstory.store.tombstone_filter import is_untouched


class Arrival(Struct, frozen=True, kw_only=True):
    """The circumstances in which turns reach the writer."""

    project: str
    at: datetime  # for turns that carry no time
    branch: str | None = None  # as a hook saw it, which is surer than the transcript
    stopped: bool = True
    live: bool | None = None  # None leaves it as it was
    metadata: dict[str, Any] = {}
    is_sent: bool = False  # by a program, which may send a whole conversation or a part of it


def extend(
    session: Session | None,
    origin: Origin,
    turns: Sequence[Turn],
    arrival: Arrival,
    inherited: int = 0,
) -> tuple[Session, list[Turn]]:
    """The session as it is with these turns, and the turns, numbered and each with a time."""
    at = next((turn.at for turn in turns if turn.at), arrival.at)
    session = session or Session(
        origin=origin, project=arrival.project, started_at=at, updated_at=at, inherited=inherited
    )
    numbered, latest = [], session.updated_at
    for number, turn in enumerate(turns, session.turns + 1):
        at = turn.at or at
        latest = max(latest, at)  # times can run backwards
        numbered.append(replace(turn, number=number, at=at))

    # A session keeps its first folder, but takes the latest branch, title and recap.
    known = {key: value for key, value in asdict(session.origin).items() if value}
    known.pop("automated", None)  # a person may have joined in since
    branch = (arrival.branch or origin.branch) if turns else None
    fresh = {
        "title": origin.title,
        "recap": origin.recap,
        "recap_at": origin.recap_at,
        "branch": branch,
    }
    session = replace(
        session,
        origin=replace(origin, **known | {key: value for key, value in fresh.items() if value}),
        updated_at=latest,
        turns=session.turns + len(turns),
        stopped=session.stopped or arrival.stopped,
        live=session.live if arrival.live is None else arrival.live,
        metadata=session.metadata | arrival.metadata,
    )
    return session, numbered


class Archiver:
    """What it writes, it writes within a batch of the writer."""

    def __init__(self, store: Store, templates: Templates, policy: CapturePolicy) -> None:
        self._store, self._templates, self._policy = store, templates, policy
        self.paused_turns = 0  # how many it has left out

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
        return self._store.forgotten.names(gist_id(session_id))

    def add(self, batch: Batch, bookmark: Bookmark, arrival: Arrival) -> int:
        """Archive the batch's new turns and update the gist; returns how many there were."""
        session = self._session(batch.origin, arrival)
        if (allowed := self._allowed(session, batch, arrival)) is None:
            return 0
        if session and (allowed.rewinds or allowed.lacks_rewound):
            turns = list(self._store.turns(gist_id(session.id)))
            if (marked := rewinds.marked(turns, allowed)) != turns:
                session = replace(session, origin=replace(session.origin, recap=None))
                self._revise(session, marked)
        if session and batch.origin.client is None and not bookmark.read:
            new, is_part = repeats.new_messages(
                self._store, session, allowed, bookmark, is_sent=arrival.is_sent
            )
            if is_part and not session.in_parts:
                self._store.append(session := replace(session, in_parts=True), ())
            inherited = 0
        else:
            new, inherited = repeats.new_turns(self._store, session, allowed, bookmark)
        origin = allowed.origin
        if inherited and not session:
            last = allowed.turns[: len(allowed.turns) - len(new)][-1:]
            origin = replace(origin, parent=repeats.holder(self._store, origin, last, inherited))
        self._extend(session, origin, new, arrival, inherited)
        return len(new)

    def would_add(self, batch: Batch, bookmark: Bookmark, arrival: Arrival) -> bool:
        """Whether `add` would archive a turn. It stores nothing, so it needs no lock."""
        session = self._store.session(gist_id(batch.origin.session_id))
        allowed = self._allowed(session, batch, arrival)
        return bool(allowed and repeats.new_turns(self._store, session, allowed, bookmark)[0])

    def add_exchange(self, origin: Origin, said: Sequence[Turn], arrival: Arrival) -> None:
        """Archive those of a hook's own words that its transcript has not given."""
        session = self._session(origin, arrival)
        outline = _outline(session, origin, said, arrival)
        if self._store.admits(outline):
            said = self._store.forgotten.turns(outline, said)
            new = repeats.beyond_transcript(self._store, session, said)
            self._extend(session, replace(origin, automated=outline.origin.automated), new, arrival)

    def take_as_feedback(self, session_id: str, until: datetime, typed: str) -> None:
        """Make context of the last prompt by then, unless it is the first or the `typed` one."""
        if (session := self._store.session(id := gist_id(session_id))) is None:
            return
        turns = list(self._store.turns(id))
        sent = [t for t in turns if t.words[0] == "user" and t.at and t.at <= until]
        if sent[1:] and (last := sent[-1]).via is None and last.text != typed:
            feedback = replace(context_turn(last.text, last.at), number=last.number)
            self._revise(session, [feedback if turn is last else turn for turn in turns])

    def _revise(self, session: Session, turns: list[Turn]) -> None:
        """Store turns whose status has changed. The gist goes first: a crash then repeats all."""
        id = gist_id(session.id)
        self._store.put_state("draft", id, b"")
        # Distillation is then due at once, and takes back what it learned from them.
        self._store.put_state("schedule", session.project, b"")
        if (gist := self._store.record(id)) and is_untouched(gist):
            write_gist_anew(self._store, self._templates, gist, session, turns)
        elif gist:
            drop_fallen_lines(self._store, gist, session, turns)
        self._store.rewrite(session, turns)

    def _allowed(self, session: Session | None, batch: Batch, arrival: Arrival) -> Batch | None:
        """Without what was said in a pause or has been forgotten; None if that is all of it."""
        if batch.origin.client or arrival.live is not None:  # captured, not handed over
            given = len(batch.turns)
            batch = self._policy.outside_pauses(batch, arrival.at.timestamp())
            self.paused_turns += given - len(batch.turns)
        forgotten = self._store.forgotten
        outline = _outline(session, batch.origin, batch.turns, arrival)
        if not self._store.admits(outline):
            return None
        batch = replace(batch, turns=forgotten.turns(outline, batch.turns))
        # Its state may hold forgotten words, so the transcript is read whole next time.
        if batch.cursor and forgotten.holds(batch.cursor.state, outline):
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
        session = self._store.forgotten.session(session)
        if session != before or not is_written(self._store, session):
            self._store.append(session, numbered)
            write_gist(self._store, self._templates, session, numbered)


def _outline(
    known: Session | None, origin: Origin, turns: Sequence[Turn], arrival: Arrival
) -> Session:
    """Enough of a session to tell what was forgotten of it."""
    return known or extend(None, origin, [turn for turn in turns if turn.at][:1], arrival)[0]
