"""What a reflection is made from."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from backstory.core.errors import NotFound
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address
from backstory.core.records import Record
from backstory.core.sessions import Turn
from backstory.core.time import local
from backstory.local.layout import GLOBAL
from backstory.reflect.reflection.episodes import Episode
from backstory.store import Reader

SESSIONS = 300  # of a period, newest first
EARLIER = 20  # sessions that a single one is compared with
TURNS = 60_000  # once this many are read, further sessions count by their gists alone
_NAMES = 200  # looked up among the words of a session's memory calls
_NAME = re.compile(r"[\w-]{4,}")


@dataclass(frozen=True, kw_only=True)
class InputSet:
    where: Filter
    single: bool  # on one session, rather than on a period
    episodes: tuple[Episode, ...]  # what is reflected on, oldest first
    earlier: tuple[Episode, ...] = ()  # other sessions of the scope, newest first
    opened: tuple[Record, ...] = ()  # by the session's own calls
    briefed: tuple[Record, ...] = ()
    learned: tuple[Record, ...] = ()  # the observations that rest on these sessions
    capped: bool = False  # the period holds more sessions than these

    @property
    def project(self) -> str:
        projects = {episode.project for episode in self.episodes}
        if self.where.projects and not self.single:
            return self.where.projects[0]
        return projects.pop() if len(projects) == 1 else GLOBAL

    @cached_property
    def records(self) -> dict[str, Record]:
        own, earlier = (
            [e.gist for e in group if e.gist] for group in (self.episodes, self.earlier)
        )
        found = (*own, *self.opened, *self.briefed, *self.learned, *earlier)
        return {record.id: record for record in found}

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys([*(episode.id for episode in self.episodes), *self.records]))

    @cached_property
    def _turns(self) -> dict[tuple[str, int], Turn]:
        episodes = (*self.episodes, *self.earlier)
        return {(episode.id, turn.number): turn for episode in episodes for turn in episode.turns}

    def words(self, id: str) -> str | None:
        """What a turn or a record says, or None if it is not in the set."""
        address = Address.parse(id)
        if address.turn is not None:
            turn = self._turns.get((address.base, address.turn))
            return f"{turn.text}\n{turn.call.error if turn.call else ''}" if turn else None
        if record := self.records.get(address.base):
            return f"{record.title}\n{record.body}"
        return "" if id in self.sources else None


def gather_input(store: Reader, where: Filter, session: str | None, briefed: list[str]) -> InputSet:
    """`session` is a short id. Without one, the input is the sessions of the filter's period."""
    gists = replace(where, types=("gist",))
    if session is None:
        found = store.records(gists, SESSIONS + 1)
        if episodes := list(_episodes(store, found[:SESSIONS], where)):
            oldest_first = tuple(sorted(episodes, key=lambda episode: episode.at))
            return InputSet(
                where=where,
                single=False,
                episodes=oldest_first,
                learned=_learned(store, where, {episode.id for episode in episodes}),
                capped=len(found) > SESSIONS,
            )
        if latest := store.records(replace(gists, since=None, until=None), 1):
            raise NotFound(
                "There is no session to reflect on in this period. The latest in this scope "
                f"started on {local(latest[0].occurred_at):%Y-%m-%d}; widen `since`."
            )
        raise NotFound(
            "There is no session to reflect on in this scope. Widen the scope, "
            "or bring in past sessions with `backstory import`."
        )
    known, turns = store.session(session), _turns(store, session, where)
    if known is None or not turns:
        period = " in this period" * bool(where.since)
        raise NotFound(
            f"Nothing is remembered of session {where.session_id or session}{period}. "
            "`backstory recall` lists the sessions that there are; give a whole id."
        )
    gist = store.record(session)
    episode = Episode(session, known, gist if gist and not gist.superseded_by else None, turns)
    others = store.records(replace(gists, until=known.updated_at), EARLIER + 1)
    others = [other for other in others if other.id != session][:EARLIER]
    return InputSet(
        where=where,
        single=True,
        episodes=(episode,),
        earlier=tuple(_episodes(store, others, where)),
        opened=_records(store, _opened(store, turns), session),
        briefed=_records(store, briefed, session),
        learned=_learned(store, where, {session}),
    )


def _episodes(store: Reader, gists: list[Record], where: Filter) -> Iterator[Episode]:
    left = TURNS
    for gist in gists:
        if not gist.superseded_by:
            turns = _turns(store, gist.id, where) if left > 0 else ()
            left -= len(turns)
            yield Episode(gist.id, store.session(gist.id), gist, turns)


def _learned(store: Reader, where: Filter, sessions: set[str]) -> tuple[Record, ...]:
    declined = store.statuses().declined
    return tuple(
        record
        for record in store.records(replace(where, types=("observation",), since=None), EVERY)
        if any(Address.parse(id).base in sessions for id in record.sources)
        and record.id not in declined
    )


def _turns(store: Reader, id: str, where: Filter) -> tuple[Turn, ...]:
    since = where.since
    return tuple(turn for turn in store.turns(id) if not (since and turn.at and turn.at < since))


def _opened(store: Reader, turns: tuple[Turn, ...]) -> list[str]:
    calls = [t.text for t in turns if t.call and t.call.action == "memory"]
    # An id may be given by its first characters, and then needs a digit to tell it from a word.
    names = list(dict.fromkeys(_NAME.findall(" ".join(calls))))[-_NAMES:]
    matches = {name: store.search.ids_like(name) for name in names}
    return [
        ids[0]
        for name, ids in matches.items()
        if ids == [name] or (len(ids) == 1 and not name.isalpha())
    ]


def _records(store: Reader, ids: list[str], own: str) -> tuple[Record, ...]:
    found = map(store.record, dict.fromkeys(Address.parse(id).base for id in ids))
    return tuple(r for r in found if r and r.id != own and not r.superseded_by)
