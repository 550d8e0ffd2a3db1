"""Find what new tombstones take from a bank, and take it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address, gist_id, slug
from backstory.core.records import DERIVED_TYPES, DISTILLED_TYPES, Record
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.privacy.tombstones import of_session
from backstory.store import Store
from backstory.store.tombstone_filter import (
    UNTITLED,
    TombstoneFilter,
    is_untouched,
    retitled,
    trimmed,
    without,
)

if TYPE_CHECKING:
    from backstory.gist.templating import Templates


class ForgetPlan(Struct):
    """Each record and session that loses something, by id, with what is left of it."""

    tombstones: Sequence[Tombstone] = ()
    records: dict[str, tuple[Record, Record | None]] = {}
    sessions: dict[str, tuple[Session, Session | None]] = {}
    turns: dict[str, list[Turn]] = {}  # those that the sessions which stay lose

    @property
    def ids(self) -> set[str]:
        return self.records.keys() | self.sessions.keys()

    @property
    def gone(self) -> set[str]:
        """The ids of those of which nothing is left, and which are not made again."""
        own = {id: rest for id, (r, rest) in self.records.items() if r.type not in DISTILLED_TYPES}
        kept = {id: rest for id, (_, rest) in self.sessions.items()}
        return {id for id, rest in (own | kept).items() if rest is None}


def plan_forgetting(store: Store, tombstones: Sequence[Tombstone]) -> ForgetPlan:
    """It changes nothing. The same plan is shown, and then applied."""
    records = store.records(Filter(), EVERY)
    return plan_among(store, tombstones, records, store.sessions(), store.turns)


def plan_among(
    store: Store,
    tombstones: Sequence[Tombstone],
    records: Sequence[Record],
    sessions: Iterable[Session],
    turns_of: Callable[[str], Iterable[Turn]],
) -> ForgetPlan:
    """For records and sessions that need not be the store's. It says only which are relatives."""
    forgotten, plan = _forgotten(store, tombstones), ForgetPlan(tombstones)
    projects = {record.id: record.project for record in records}  # a person may move a gist
    for session in sessions:
        id = gist_id(session.id)
        if forgotten.refuses(replace(session, project=projects.get(id, session.project))):
            plan.sessions[id] = session, None
            continue
        lost = _lost(forgotten, session, list(turns_of(id))) if forgotten.concerns(session) else []
        if (kept := forgotten.session(session)) != session or lost:
            plan.sessions[id], plan.turns[id] = (session, kept), lost
    for record in records:
        if (rest := forgotten.record(record)) != record or record.id in plan.sessions:
            plan.records[record.id] = record, rest
    derived = [record for record in records if record.type in DERIVED_TYPES]
    sources = plan.ids | {t.id for t in tombstones if Address.parse(t.id).is_whole}
    while sources:  # one derived record may be the source of another
        before = plan.ids
        for record in derived:
            rest = plan.records.get(record.id, (record, record))[1]
            named = " ".join((record.body, *record.sources))
            for id in sorted(id for id in sources - {record.id} if rest and id in named):
                rest = rest and without(rest, id)
            if rest != record:
                plan.records[record.id] = record, rest
        sources = plan.ids - before
    _drop_reasons(plan, records, plan.gone | {tombstone.id for tombstone in tombstones})
    return plan


def apply_plan(store: Store, templates: "Templates", plan: ForgetPlan) -> None:
    """Sources go last, so that a run that was cut short finds again what came of them."""
    from backstory.gist.write import write_gist_anew  # slow to import, and no preview needs it

    tombstones = plan.tombstones
    forgotten = _forgotten(store, tombstones)
    at = max(tombstone.at for tombstone in tombstones)
    ids = plan.ids | {Address.parse(tombstone.id).base for tombstone in tombstones}
    store.scrub(ids, lambda text: forgotten.holds(text) or forgotten.names_scope(text))
    graves = [of_session(session, at) for session, kept in plan.sessions.values() if not kept]
    for record, rest in sorted(plan.records.values(), key=lambda r: r[0].type not in DERIVED_TYPES):
        if (id := record.id) in plan.sessions:
            continue
        if rest:
            store.put_record(rest)
        elif record.type in (*DISTILLED_TYPES, "reflect", "gist"):
            store.discard(id)
        else:
            graves.append(Tombstone(id=id, at=at))
    buried = {tombstone.id: tombstone for tombstone in (*tombstones, *graves)}
    for tombstone in buried.values():
        store.erase(tombstone)
    for id, (session, kept) in plan.sessions.items():
        if kept:
            turns = forgotten.turns(session, list(store.turns(id)))
            gist, rest = plan.records.get(id, (None, None))
            if edited := rest_of_gist(plan, id):
                store.put_record(edited)
            elif gist:
                write_gist_anew(store, templates, rest or replace(gist, metadata={}), kept, turns)
            store.rewrite(kept, turns)


def rest_of_gist(plan: ForgetPlan, id: str) -> Record | None:
    """For a session that loses turns. None if the gist is to be written anew from the others."""
    gist, rest = plan.records.get(id, (None, None))
    if gist is None or rest is None or is_untouched(gist):
        return None
    lost = plan.turns[id]
    if any(_has_words(turn, rest.title) for turn in lost):
        rest = retitled(rest, UNTITLED)
    numbers = {turn.number for turn in lost}
    return trimmed(rest, lambda line: Bullet(line).turn in numbers)


def _drop_reasons(plan: ForgetPlan, records: Sequence[Record], gone: set[str]) -> None:
    """The reason for superseding something tells of it, and is kept with its replacement."""
    for record in records:
        if rest := plan.records.get(record.id, (record, record))[1]:
            reasons = {
                old: why
                for old, why in rest.supersedes.items()
                if gone.isdisjoint((old, Address.parse(old).base))
            }
            if reasons != rest.supersedes:
                plan.records[record.id] = record, replace(rest, supersedes=reasons)


def _forgotten(store: Store, tombstones: Sequence[Tombstone]) -> TombstoneFilter:
    return TombstoneFilter(
        {tombstone.id: tombstone for tombstone in tombstones}, store.search.relatives
    )


def _lost(forgotten: TombstoneFilter, session: Session, turns: list[Turn]) -> list[Turn]:
    return [
        old for old, new in zip(turns, forgotten.turns(session, turns), strict=True) if old != new
    ]


def _has_words(turn: Turn, title: str) -> bool:
    return set(slug(title).split("-")) <= set(slug(turn.text).split("-"))
