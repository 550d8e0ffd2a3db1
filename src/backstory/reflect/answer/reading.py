"""Everything that an answer reads. Nothing comes through here from outside the caller's scope."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import islice

import msgspec

from backstory.core.errors import InvalidInput, NotFound
from backstory.core.filters import Filter
from backstory.core.ids import Address
from backstory.core.results import MemoryHit
from backstory.core.sessions import Turn
from backstory.core.strings import count, one_line
from backstory.llm.grounding import ids_in
from backstory.recall.expand import expansion
from backstory.recall.search import Finder
from backstory.recall.superseded import closed_remarks
from backstory.text.terms import terms

REACH = 60  # turns, most of which are tool calls
_NEIGHBOURS = 2
_SOURCE_LINES = 3
_REPLIED = 5  # of the best hits, so many get their reply beside them


@dataclass(frozen=True, slots=True)
class ScopedReader:
    finder: Finder
    where: Filter
    steps: list[str]  # the trace
    other_projects: list[str] = field(default_factory=list)  # where searches found better

    def recall(self, query: str, limit: int) -> list[MemoryHit]:
        found = self.finder.recall(query, self.where, limit=limit)
        self.other_projects.extend(found.other_projects)
        hits = [hit for hit in found.hits if hit.elected or hit.type != "mental_model"]
        self.steps.append(f"recall {one_line(query, 200)!r}: {count(len(hits), 'hit')}")
        return hits

    def narrowed(
        self, since: datetime | None, until: datetime | None, types: tuple[str, ...] | None
    ) -> "ScopedReader":
        where = self.where
        if types and where.types:
            types = tuple(type for type in types if type in where.types)
        where = msgspec.structs.replace(
            where,
            since=max(filter(None, (since, where.since)), default=None),
            until=min(filter(None, (until, where.until)), default=None),
            types=where.types if types is None else types,
        )
        return replace(self, where=where)

    def at_first_hand(self, hits: list[MemoryHit], subject: set[str]) -> list[MemoryHit]:
        """What rules compiled only quotes others, so it gives way to the turns that it cites."""
        found: dict[str, MemoryHit] = {}
        for hit in hits:
            for source in self._cited_by(hit, subject) if self._is_compiled(hit) else [hit]:
                found.setdefault(source.id, replace(source, score=hit.score))
        return list(found.values())

    def _is_compiled(self, hit: MemoryHit) -> bool:
        if hit.type not in ("reflect", "summary", "observation"):
            return False
        record = self.finder.store.record(Address.parse(hit.id).base)
        return record is None or record.written_by == "rules"

    def _cited_by(self, hit: MemoryHit, subject: set[str]) -> list[MemoryHit]:
        if hit.type == "reflect":  # never rewritten, so it may cite what was superseded since
            return []
        lines = [line for line in hit.text.splitlines() if ids_in(line)]
        lines.sort(key=lambda line: -len(subject.intersection(terms(line))))
        return [
            cited for line in lines[:_SOURCE_LINES] for cited in self.expand(ids_in(line)[-1])[:1]
        ]

    def with_closed_threads(self, hits: list[MemoryHit]) -> list[MemoryHit]:
        """Recall marks its own hits, but these may be the turns beside them."""
        closed = partial(closed_remarks, self.finder.store.statuses())
        return [replace(h, remarks=list(dict.fromkeys(h.remarks + closed(h.id)))) for h in hits]

    def with_replies(self, hits: list[MemoryHit]) -> list[MemoryHit]:
        """What matches a question best is often the same question, asked before."""
        found: dict[str, MemoryHit] = {}
        known = {hit.id: hit for hit in hits}
        for place, hit in enumerate(hits):
            found.setdefault(hit.id, hit)
            if place < _REPLIED and (reply := self._reply_to(hit)):
                found.setdefault(reply.id, replace(known.get(reply.id, reply), score=hit.score))
        return list(found.values())

    def _reply_to(self, hit: MemoryHit) -> MemoryHit | None:
        """The last thing that the other side said before the asker spoke again."""
        address = Address.parse(hit.id)
        if address.turn is None or hit.speaker in ("assistant", "tool"):
            return None
        if hit.speaker != "user" and "?" not in hit.text:
            return None
        reply = None
        for turn in islice(self.finder.store.turns(address.base, address.turn), REACH):
            if turn.call is None and turn.via is None and turn.text:
                if (turn.speaker or turn.role) == hit.speaker:
                    break
                reply = turn_hit(hit, turn)
        return reply if reply and self.in_time(reply) else None

    def expand(self, id: str) -> list[MemoryHit]:
        """A record, or a turn and then its neighbours; nothing for an id outside the scope."""
        try:
            found = expansion(self.finder.store, id)
        except (InvalidInput, NotFound):  # their messages would tell of what lies outside
            return []
        hit = MemoryHit(
            id=found.id,
            type=found.type,
            text=found.bullets.get(found.id, found.text),  # a bullet without its turns
            score=1.0,
            bank_id=self.finder.bank,
            session_id=found.session_id,
            project=found.project,
            occurred_at=found.occurred_at,
            metadata=found.metadata,
            title=found.title,
            client=found.client,
            branch=found.branch,
        )
        where, address = self.where, Address.parse(hit.id)
        if not (
            where.admits(hit.project, hit.session_id, hit.metadata)
            and (where.types is None or hit.type in where.types)
            and self.in_time(hit)
        ):
            return []
        self.steps.append(f"expand {hit.id}")
        if (number := address.turn) is None:
            return [hit]
        # Each turn is a memory of its own, so that a quote is laid at the right speaker's door.
        turns = self.finder.store.turns(address.base, max(number - 1 - REACH, 0))
        said = [t for t in islice(turns, 2 * REACH + 1) if t.call is None or t.number == number]
        at = [turn.number for turn in said].index(number)
        near = said[at : at + 1 + _NEIGHBOURS] + said[max(at - _NEIGHBOURS, 0) : at]
        return list(filter(self.in_time, (turn_hit(hit, turn) for turn in near)))

    def in_time(self, hit: MemoryHit) -> bool:
        at = hit.occurred_at
        return (self.where.since or at) <= at <= (self.where.until or at)


def turn_hit(beside: MemoryHit, turn: Turn) -> MemoryHit:
    return replace(
        beside,
        id=str(Address(Address.parse(beside.id).base, turn.number)),
        text=f"{turn.text}\n{turn.call.error}".strip() if turn.call else turn.text,
        occurred_at=turn.at or beside.occurred_at,
        speaker=turn.speaker or turn.role,
        remarks=[],
    )
