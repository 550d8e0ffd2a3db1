"""Find what new tombstones take from a bank, and take it."""

from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address, gist_id
from backstory.core.records import DERIVED_TYPES, DISTILLED_TYPES, Record
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.forget.derived import Losses
from backstory.forget.forks import Handover, hand_over, handovers
from backstory.privacy.tombstones import by_key, of_record, of_session
from backstory.store import Store
from backstory.store.tombstone_filter import TombstoneFilter, is_untouched

if TYPE_CHECKING:
    from backstory.gist.write import Templates

_REMADE = (*DISTILLED_TYPES, "reflect", "gist")  # so that they need no tombstone of their own


class ForgetPlan(Struct):
    """Each record and session that loses something, by id, with what is left of it."""

    tombstones: Sequence[Tombstone] = ()
    records: dict[str, tuple[Record, Record | None]] = {}
    sessions: dict[str, tuple[Session, Session | None]] = {}
    turns: dict[str, list[tuple[Turn, Turn]]] = {}  # likewise, of the sessions that stay
    handovers: list[Handover] = []
    of_sessions: list[Tombstone] = []  # one for each that goes

    @property
    def ids(self) -> set[str]:
        return self.records.keys() | self.sessions.keys()

    @property
    def gone(self) -> set[str]:
        """The ids of those of which nothing is left, and which are not made again."""
        own = {id: rest for id, (r, rest) in self.records.items() if r.type not in DISTILLED_TYPES}
        kept = {id: rest for id, (_, rest) in self.sessions.items()}
        return {id for id, rest in (own | kept).items() if rest is None}

    def to_keep(self) -> tuple[Tombstone, ...]:
        """Its tombstones, and one for each session and record that they take for good."""
        at, gone = max(tombstone.at for tombstone in self.tombstones), self.gone
        own = (record for record, _ in self.records.values() if record.type not in _REMADE)
        found = [
            *self.tombstones,
            *(of_record(record, at) for record in own if record.id in gone),
            *self.of_sessions,
        ]
        return tuple({tombstone.id: tombstone for tombstone in found}.values())

    def is_written_anew(self, id: str) -> bool:
        """Rules can write the gist again from the turns that are left. A model's is trimmed."""
        gist = self.records.get(id, (None,))[0]
        return bool(id in self.turns and gist and gist.written_by == "rules" and is_untouched(gist))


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
    newer: Container[str] = (),
) -> ForgetPlan:
    """For records and sessions that need not be the store's.

    `newer` are the tombstones that these records were written after, whatever their dates say.
    """
    forgotten, plan = filter_of(store, tombstones), ForgetPlan(tombstones)
    later = filter_of(store, [t for t in tombstones if t.id not in newer])
    projects = {record.id: record.project for record in records}  # a person may move a gist
    held = {gist_id(session.id): session for session in sessions}
    for id, session in held.items():
        if forgotten.refuses(replace(session, project=projects.get(id, session.project))):
            plan.sessions[id], at = (session, None), max(t.at for t in tombstones)
            with_forks = forgotten.covers(session.project, session.started_at)
            plan.of_sessions.append(of_session(session, at, () if with_forks else turns_of(id)))
            continue
        turns = list(turns_of(id)) if forgotten.concerns(session) else []
        pairs = zip(turns, forgotten.turns(session, turns), strict=True)
        changed = [(old, new) for old, new in pairs if old != new]
        if (kept := forgotten.session(session)) != session or changed:
            plan.sessions[id], plan.turns[id] = (session, kept), changed
    plan.handovers = list(handovers(held, plan.gone, turns_of))
    own = {
        r.id: None if later.covers(r.project, r.latest_at) else forgotten.by_its_words(r)
        for r in records
    }
    for record in records:
        if own[record.id] != record or record.id in plan.sessions:
            plan.records[record.id] = record, own[record.id]

    accepted = store.statuses().accepted
    by_id = {record.id: record for record in records}
    derived = [r for r in records if r.type in DERIVED_TYPES or r.id in plan.turns]
    named = {t.id for t in tombstones if t.kind == "id"}
    all_turns = cache(lambda id: list(turns_of(id)))
    while True:  # one derived record may be the source of another
        before, gone = dict(plan.records), named | plan.gone
        losses = Losses(gone, by_id, before, plan.turns, all_turns)
        for record in derived:
            rest = plan.records.get(record.id, (record, record))[1]
            if rest and (left := losses.rest_of(rest, is_accepted=record.id in accepted)) != rest:
                plan.records[record.id] = record, left
        if plan.records == before:
            break
    _drop_reasons(plan, records, gone)
    return plan


def apply_plan(store: Store, templates: "Templates", plan: ForgetPlan) -> None:
    """Sources go last, so that a run that was cut short finds again what came of them."""
    from backstory.gist.write import write_gist, write_gist_anew  # slow, and not for a preview

    forgotten = filter_of(store, plan.tombstones)
    ids = plan.ids | {Address.parse(tombstone.id).base for tombstone in plan.tombstones}
    heirs = {gist_id(handover.heir.id) for handover in plan.handovers}
    store.scrub(ids | heirs, lambda text: forgotten.holds(text) or forgotten.names_scope(text))
    for record, rest in sorted(plan.records.values(), key=lambda r: r[0].type not in DERIVED_TYPES):
        if record.id in plan.sessions:
            continue
        if rest:
            store.put_record(rest)
        elif record.type in _REMADE:
            store.discard(record.id)
    for handover in plan.handovers:
        hand_over(store, handover)
        write_gist(store, templates, handover.heir, ())
    for tombstone in plan.to_keep():
        store.erase(tombstone)
    for id, (session, kept) in plan.sessions.items():
        if kept:
            turns = forgotten.turns(session, list(store.turns(id)))
            gist, rest = plan.records.get(id, (None, None))
            if rest and not plan.is_written_anew(id):
                store.put_record(rest)
            elif gist:
                blank = replace(rest or replace(gist, metadata={}), quotations={})
                write_gist_anew(store, templates, blank, kept, turns)
            store.rewrite(kept, turns)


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


def filter_of(store: Store, tombstones: Iterable[Tombstone]) -> TombstoneFilter:
    """With these tombstones in place of the store's own."""
    keyed = by_key(tombstones)
    return TombstoneFilter(lambda key: keyed.get(key, ()), store.search.relatives)
