"""Look through a bank, as a person does. Nothing here counts as use, so it changes no ranking."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime
from itertools import islice
from typing import TypeVar

from msgspec.structs import replace

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.filters import EVERY, Filter, check_query
from backstory.core.ids import Address
from backstory.core.recall_results import Expansion, MemoryHit
from backstory.core.records import Record, Section, sections
from backstory.core.sessions import Turn
from backstory.core.spans import turn_at
from backstory.core.statuses import Statuses
from backstory.home.bank import Bank
from backstory.recall.expand import expansion, resolve
from backstory.recall.filters import make_filter
from backstory.store import Current, IndexDamaged, Store
from backstory.text.terms import terms

T = TypeVar("T")

TURNS = 200  # in one stretch of a session

_COMPLETING_RECORDS = 1000
_LAST_WORD = re.compile(r"(?<!\w)\w{2,40}\Z")
_MAY_BE_ID = re.compile(r"[^\s\0]{8,200}")  # a shorter word could begin an id by chance
_BLOCKS = re.compile(r"(?m)^(?=[-*] )|\n\n")


@dataclass(frozen=True, slots=True)
class Activity:
    project: str
    sessions: list[datetime]  # when each was last at work, newest first


@dataclass(frozen=True, slots=True)
class Line:
    """A bullet, or with no id, the prose between bullets."""

    text: str
    id: str | None = None
    superseded_by: str | None = None
    closed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Outline:
    """A whole record, with what is superseded or closed in it."""

    record: Record
    expansion: Expansion
    sections: list[tuple[Section, list[Line]]]
    superseded_by: str | None
    turns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Stretch:
    """Consecutive turns of a session."""

    id: str
    title: str | None
    project: str
    has_gist: bool
    turns: list[Turn]
    total: int
    superseded: dict[int, str]  # a turn's number -> its replacement

    def turn(self, number: int) -> Turn:
        turn = next((turn for turn in self.turns if turn.number == number), None)
        if turn is None or turn.via == "forgotten":
            raise NotFound(f"{Address(self.id, number)} is no longer in the archive.")
        return turn


class Browser:
    def __init__(self, bank: Bank) -> None:
        self._bank = bank

    def activity(self) -> list[Activity]:
        """Of each project, the last worked on first."""

        def listing(store: Store) -> list[Activity]:
            sessions: dict[str, list[datetime]] = defaultdict(list)
            for gist in store.records(Filter(types=("gist",), superseded=False), EVERY):
                sessions[gist.project].append(gist.latest_at)
            projects = dict.fromkeys([*sessions, *store.search.projects()])
            return [Activity(project, sessions[project]) for project in projects]

        return self._bank.read(listing)

    def records(
        self,
        type: str,
        project: str | None,
        *,
        limit: int,
        since: str | date | None = None,
        until: str | date | None = None,
    ) -> list[Record]:
        """As they now stand, newest first. A project's are its own, without the global ones.

        A session that spans days has the date of its last turn, here as in `activity`.
        """

        def listing(store: Store) -> list[Record]:
            where = make_filter(store, time.now(), types=[type], since=since, until=until)
            ended = (where.until.timestamp(), "") if where.until else None
            where = replace(where, projects=(project,) if project else None, after=ended)
            return Current(store).records(where, limit)

        return self._bank.read(listing)

    def projects(self) -> list[str]:
        return self._glance(lambda store: store.search.projects())

    def branches(self, project: str) -> list[str]:
        gists = self._glance(lambda store: store.latest_of_branches(project, EVERY))
        return [gist.branch for gist in gists if gist.branch]

    def sections(self) -> list[str]:
        return sorted(self._glance(lambda store: store.search.sections()))

    def expand(self, id: str) -> Expansion:
        return self._bank.read(lambda store: expansion(store, id))

    def named(self, text: str) -> list[MemoryHit]:
        """The memory whose id this is, if it is one. Its text is a turn's own, or a bullet's."""

        def find(store: Store) -> list[MemoryHit]:
            found = expansion(store, text.strip())
            turn = turn_at(Address.parse(found.id), store.turns)
            hit = MemoryHit(
                id=found.id,
                type=found.type,
                text=turn.text if turn else found.bullets.get(found.id, found.text),
                score=1,
                bank_id=self._bank.name,
                session_id=found.session_id,
                project=found.project,
                occurred_at=found.occurred_at,
                title=found.title,
                speaker=(turn.speaker or turn.role) if turn else None,
                remarks=found.remarks,
            )
            return [hit]

        with suppress(InvalidInput, NotFound):
            return self._bank.read(find) if _MAY_BE_ID.fullmatch(text.strip()) else []
        return []

    def open(self, id: str) -> Outline | Stretch:
        """The record that holds what the id names, or the stretch of a session that does."""

        def find(store: Store) -> Outline | Stretch:
            address = resolve(store, id)
            record = store.record(address.base)
            if record is None or address.turn is not None:
                return _stretch(store, address.base, record, address.turn or 1)
            statuses, session = store.statuses(), store.session(record.id)
            return Outline(
                record=record,
                expansion=expansion(store, record.id),
                sections=[
                    (section, lines)
                    for section in sections(record.body).values()
                    if (lines := _lines(record, section, statuses)) or section.heading
                ],
                superseded_by=statuses.replaced.get(record.id),
                turns=session.turns if session else 0,
            )

        return self._bank.read(find)

    def complete(self, query: str, project: str | None) -> str:
        """With a half-typed last word finished as the latest records most often finish it."""
        last = _LAST_WORD.search(check_query(query))
        if last is None or not (typed := terms(last[0])):
            return query

        def finish(store: Store) -> str:
            where = make_filter(store, time.now(), project=project)
            records = Current(store).records(where, _COMPLETING_RECORDS)
            text, start = "\n".join(record.body for record in records).lower(), last[0].lower()
            # The word comes before the look behind it, so that the search can skip to it.
            found = Counter(re.findall(rf"{start}(?<![^\W_]{start})[^\W_]*", text))
            if not found or start in found:
                return query
            word, times = found.most_common(1)[0]
            as_typed = store.search.postings(typed[:1], where).passages[typed[0]]
            return query if len(as_typed) >= times else query[: last.start()] + str(word)

        return self._glance(finish)

    def _glance(self, read: Callable[[Store], T]) -> T:
        """For menus and hints. It skips the look for edited files, which is most of a read."""
        with suppress(IndexDamaged), self._bank.open() as store:
            return read(store)
        return self._bank.read(read)


def _lines(record: Record, section: Section, statuses: Statuses) -> list[Line]:
    text = section.text if section.heading else section.text.removeprefix(f"# {record.title}")
    if record.type == "note" or re.search(r"(?m)^(```|~~~)", text):
        return [Line(text)] if text.strip() else []
    lines = []
    for block in filter(str.strip, _BLOCKS.split(text)):
        bullet = Bullet.parse(block, record.id)
        if bullet and Bullet.all_in(block, record.id) == [bullet]:  # and nothing else
            id = str(bullet.address)
            lines.append(Line(bullet.line, id, statuses.replaced.get(id), id in statuses.closed))
        else:
            lines.append(Line(block))
    return lines


def _stretch(store: Store, id: str, gist: Record | None, number: int) -> Stretch:
    session = store.session(id)
    if session is None or number > session.turns:
        raise NotFound(f"{id} has no turn {number}.")
    after = (number - 1) // TURNS * TURNS
    turns = [t for t in islice(store.turns(id, after), TURNS) if t.number <= after + TURNS]
    statuses = store.statuses()
    return Stretch(
        id=id,
        title=gist.title if gist else None,
        project=gist.project if gist else session.project,
        has_gist=gist is not None,
        turns=turns,
        total=session.turns,
        superseded={
            t.number: statuses.replaced[old]
            for t in turns
            for old in statuses.hidden(id, t).values()
        },
    )
