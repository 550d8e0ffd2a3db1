"""What a reflection is made from: sessions, each as its prompts and what the agent did."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.errors import NotFound
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address
from backstory.core.records import Record
from backstory.core.sessions import Artefact, Call, Session, Turn
from backstory.core.time import local
from backstory.gist.artefacts import TRUNKS
from backstory.local.layout import GLOBAL
from backstory.store import Reader
from backstory.text import exchanges
from backstory.text.exchanges import TYPED, is_edit, typed_part
from backstory.text.sentences import Sentence, sentences

Manner = Literal["plan", "command", "correction", "paste", "question", "short", "instruction"]

_SHORT = 3  # words

SESSIONS = 300  # of a period, newest first
EARLIER = 20  # sessions that a single one is compared with
TURNS = 60_000  # once this many are read, further sessions count by their gists alone
_NAMES = 200  # looked up among the words of a session's memory calls
_NAME = re.compile(r"[\w-]{4,}")


@dataclass(kw_only=True)
class Exchange(exchanges.Exchange):
    session: str
    after_stop: bool  # the person had interrupted the agent, or refused a call

    @property
    def id(self) -> str:
        """That of the prompt."""
        return str(Address(self.session, self.prompt.number))

    @cached_property
    def said(self) -> list[Sentence]:
        text = self.prompt.text
        if self.prompt.via == "plan":
            return []
        return sentences(typed_part(text))[: None if len(text) <= TYPED else 4]

    @cached_property
    def calls(self) -> list[Call]:
        # Without our own, or reflecting would change what is reflected on.
        return [t.call for t in self.turns if t.call and t.call.action != "memory"]

    @cached_property
    def made(self) -> list[Artefact]:
        return [a for call in self.calls for a in call.artefacts if a.kind != "file" or is_edit(a)]

    @cached_property
    def questions(self) -> list[Sentence]:
        """If the agent changed something, "Can you…?" was a request."""
        return [] if self.made else [s for s in self.said if s.question]

    @cached_property
    def manner(self) -> Manner:
        via, said = self.prompt.via, self.said
        if via == "plan" or via == "command":
            return via
        objects = self.follows and said and said[0].cues & {"dissent", "forbids"}
        is_short = self.follows and sum(s.words for s in said) <= _SHORT
        if via == "rejection" or (objects and not is_short):  # a bare no turns down an offer
            return "correction"
        if len(self.prompt.text) > TYPED:
            return "paste"
        return "question" if self.questions else "short" if is_short else "instruction"


@dataclass(frozen=True)
class Episode:
    id: str
    session: Session | None  # None if only the gist is at hand
    gist: Record | None
    turns: tuple[Turn, ...]

    @property
    def project(self) -> str:
        holder = self.gist or self.session
        assert holder
        return holder.project

    @property
    def title(self) -> str:
        return self.gist.title if self.gist else f"Session {self.id}"

    @property
    def branch(self) -> str | None:
        """None for those that unrelated work shares."""
        branch = self.gist.branch if self.gist else None
        return None if branch in TRUNKS else branch

    @property
    def at(self) -> datetime:
        """When it started."""
        at = self.gist.occurred_at if self.gist else self.session and self.session.started_at
        assert at
        return local(at)

    def cite(self, turn: Turn | int | None) -> str:
        number = turn.number if isinstance(turn, Turn) else turn
        return str(Address(self.id, number or None))

    @property
    def by_model(self) -> bool:
        """Whether a model wrote its gist, whose title and lines then stand alone."""
        return self.gist is not None and self.gist.written_by != "rules"

    def bullets(self, section: str) -> list[Bullet]:
        """The gist's, but for those from before the period."""
        found = self.gist.bullets(section) if self.gist else []
        first = self.turns[0].number if self.turns else 0
        return [bullet for bullet in found if not bullet.turn or bullet.turn >= first]

    @cached_property
    def exchanges(self) -> list[Exchange]:
        found = exchanges.exchanges(self.turns)
        stops = [False, *(exchange.stopped for exchange in found)]
        return [
            Exchange(x.prompt, x.follows, x.turns, session=self.id, after_stop=stopped)
            for x, stopped in zip(found, stops, strict=False)
        ]

    @cached_property
    def calls(self) -> list[tuple[Turn, Call]]:
        return [(t, t.call) for t in self.turns if t.call and t.call.action != "memory"]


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
