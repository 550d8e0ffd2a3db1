"""When distillation is due, and which sessions a model has yet to read.

Nothing is lost with this state: each gist says how far a model has read its session.
"""

from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cache
from typing import TypeVar

import msgspec
from msgspec import Struct

from backstory.core.filters import EVERY, Filter
from backstory.core.ids import gist_id
from backstory.core.sessions import Session
from backstory.home.bank import Bank
from backstory.local.config import QUIET_SECONDS
from backstory.store import Store

CHAT_QUIET_SECONDS = 120  # for an application, which never says that a conversation has ended
SESSIONS = 50  # the latest of a project, which `distill` learns from unless it is told how many

_QUEUE = "/queue"  # a key that is no project's
_PAUSE = timedelta(minutes=20)  # after a model has failed, before a worker tries it again
_OVERLAP = timedelta(hours=12)  # before a worker first saw a model, for the sessions under way
_BAD_REPLIES = 2

T = TypeVar("T", bound=Struct)


class _Seen(Struct):
    gists: int = 0
    newest: float = 0
    at: float = 0


def is_due(store: Store, project: str, now: datetime) -> bool:
    """After each session, and while one goes on at most once in a while."""
    last, (seen, session) = _state(store, project, _Seen), _seen(store, project, now)
    if not seen.gists or (seen.gists, seen.newest) == (last.gists, last.newest):
        return False
    return (session is not None and is_over(session, now)) or seen.at - last.at >= QUIET_SECONDS


def note_run(store: Store, project: str, now: datetime) -> None:
    last, (seen, _) = _state(store, project, _Seen), _seen(store, project, now)
    if (seen.gists, seen.newest) != (last.gists, last.newest):
        store.put_state("schedule", project, msgspec.json.encode(seen))


def is_over(session: Session, now: datetime) -> bool:
    quiet = abs((now - session.updated_at).total_seconds())
    if session.origin.client is None:
        return quiet >= CHAT_QUIET_SECONDS
    return not session.live or quiet >= QUIET_SECONDS


class _Tried(Struct, array_like=True):
    turns: int
    bad_replies: int = 0
    failed_at: datetime | None = None


class _Queued(Struct):
    since: datetime | None = None  # history from before it is learned only when a person asks
    tried: dict[str, _Tried] = {}


class Queue:
    """The sessions that a model has yet to read."""

    def __init__(self, bank: Bank, store: Store, now: datetime) -> None:
        self._store, self._now, self._model = store, now, cache(bank.model)
        self._state = _state(store, _QUEUE, _Queued)

    def latest(self, projects: Collection[str] | None, most: int | None) -> list[Session]:
        """For a person who asks: the `most` latest of all, or else each project's latest."""
        if most is not None:
            where = Filter(projects=tuple(projects) if projects else None)
            return self._unread(where, EVERY)[:most]
        names = [name for name in self._store.search.projects() if name in (projects or [name])]
        return [each for name in names for each in self._unread(Filter(projects=(name,)), SESSIONS)]

    def waiting(self) -> list[Session]:
        """Those that are over, and that a worker will learn from by itself."""
        since = self._state.since
        unread = self._unread(Filter(since=since), EVERY) if since else []
        # A user who has begun another conversation has left the one before.
        left = unread[1:] if unread and unread[0].origin.client is None else []
        return [s for s in unread if is_over(s, self._now) or (s in left and not s.origin.client)]

    def due(self) -> list[Session]:
        """For a worker. A client's plan that is used up holds back none of another's sessions."""
        if self._state.since is None:
            self._state.since = self._now - _OVERLAP
            self._save()
        waiting = self.waiting()
        resting = {
            session.origin.client
            for session in waiting
            if (at := self._tried(session).failed_at) and abs(self._now - at) < _PAUSE
        }
        return [session for session in waiting if session.origin.client not in resting]

    def pass_over(self, session: Session) -> None:
        self._note(session, _Tried(session.turns, _BAD_REPLIES))

    def note_bad_reply(self, session: Session) -> None:
        self._note(session, _Tried(session.turns, self._tried(session).bad_replies + 1, self._now))

    def note_failure(self, session: Session) -> None:
        self._note(session, _Tried(session.turns, self._tried(session).bad_replies, self._now))

    def _unread(self, where: Filter, most: int) -> list[Session]:
        """Newest first. A scheduled or headless run costs nothing."""
        gists = self._store.records(msgspec.structs.replace(where, types=("gist",)), most)
        return [
            session
            for gist in gists
            if gist.seal
            and gist.learned < gist.seal.turns
            and not (gist.superseded_by or gist.automated)
            if (session := self._store.session(gist.id))
            if self._tried(session).bad_replies < _BAD_REPLIES
            and self._model(session.origin.client)
        ]

    def _tried(self, session: Session) -> _Tried:
        tried = self._state.tried.get(gist_id(session.id))
        return tried if tried and tried.turns == session.turns else _Tried(session.turns)

    def _note(self, session: Session, tried: _Tried) -> None:
        self._state.tried[gist_id(session.id)] = tried
        self._save()

    def _save(self) -> None:
        self._store.put_state("schedule", _QUEUE, msgspec.json.encode(self._state))


def _seen(store: Store, project: str, now: datetime) -> tuple[_Seen, Session | None]:
    latest = store.records(Filter(projects=(project,), types=("gist", "note")), 1)
    newest = latest[0].latest_at.timestamp() if latest else 0
    seen = _Seen(store.search.counts(project).get("gist", 0), newest, now.timestamp())
    return seen, store.session(latest[0].id) if latest else None


def _state(store: Store, key: str, type: type[T]) -> T:
    try:
        return msgspec.json.decode(store.state("schedule", key) or b"", type=type)
    except ValueError:  # missing, or from another version
        return type()
