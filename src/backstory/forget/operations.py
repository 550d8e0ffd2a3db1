"""Forget: turn a request into tombstones, list what they would take, and take just that."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from os.path import islink, realpath

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.events import Forget
from backstory.core.filters import EVERY, Filter, check_name
from backstory.core.ids import digest, gist_id
from backstory.core.records import DISTILLED_TYPES, REFRESHED_TYPES, Record
from backstory.core.results import Forgotten, Loss
from backstory.core.sessions import Tombstone
from backstory.core.spans import Span, pieces, spans_of, turn_at
from backstory.core.strings import count, shorten
from backstory.distill.operations import refresh_derived
from backstory.forget.derived import words_of
from backstory.forget.plan import ForgetPlan, filter_of, plan_forgetting
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.privacy import tombstones
from backstory.recall.expand import expansion, resolve
from backstory.store import Store
from backstory.store.tombstone_filter import is_untouched
from backstory.text.terms import STOP_TERMS, terms

_SHORTEST = 4  # in bytes, so that two Chinese characters are enough
_SAMPLE_CHARS = 200


class PlanChanged(InvalidInput):
    """What would go is no longer what was shown."""


def forget(
    home: Home,
    id: str | None = None,
    *,
    project: str | None = None,
    matching: str | None = None,
    everything: bool = False,
    bank_id: str | None = None,
    dry_run: bool = False,
    plan: str | None = None,
) -> Forgotten:
    """Destroy for good what an id names, a project, all that holds some text, or the bank.

    `dry_run` only lists it. Given that listing's `plan`, it destroys just that, or else nothing.
    """
    if [id, project, matching, everything or None].count(None) != 3:
        raise InvalidInput("Name one thing to forget: an id, a project, some text, or everything.")
    bank, now = home.locate(bank_id, project).bank, time.now()

    def tombstones_of(store: Store) -> list[Tombstone]:
        if id is not None:
            return list(_of_id(store, id, now))
        if matching is not None:
            return [_of_text(store, matching, now)]
        return list(_of_scope(store, project, now))

    made, holds = bank.read(tombstones_of), None
    if dry_run:
        forgotten = bank.read(lambda store: _report(store, plan_forgetting(store, made)))
    else:
        forgotten = _carry_out(bank, made, plan)
        if everything and not bank.backend.shares_aliases:  # they name a person's folders
            with bank.projects.table.changing_aliases() as aliases:
                aliases.clear()
        if matching is not None and not home.caller.is_remote:
            holds = partial(_holds, tombstones.fold(matching))
    forgotten.out_of_reach.extend(bank.backend.out_of_reach(bank.name, holds))
    return forgotten


def _carry_out(bank: Bank, made: list[Tombstone], agreed: str | None) -> Forgotten:
    bank.policy.check(bank.caller, Forget(tombstones=tuple(made)))

    def apply(store: Store) -> Forgotten | None:
        writer = bank.writer(store)
        with writer.batch():  # so nothing can come between the plan and its effect
            forgotten = _report(store, plan := plan_forgetting(store, made))
            if agreed not in (None, forgotten.plan):
                return None
            if synced := bank.backend.sync_state(bank.name):
                synced.drop_clone()
            plan.tombstones = [_with_holders(each, plan.sessions) for each in made]
            # If this is cut short, the next writer finishes it.
            name = store.inbox.add(Forget(tombstones=plan.to_keep()))
            writer.forget(plan)
            store.inbox.settle(name)
        return forgotten

    if (forgotten := bank.read(apply)) is None:
        raise PlanChanged(
            "What would go has changed since it was listed, so nothing was forgotten."
        )
    losses = forgotten.destroyed + forgotten.trimmed
    refresh_derived(bank, sorted({loss.project for loss in losses if loss.type in REFRESHED_TYPES}))
    return forgotten


def _holds(folded: str, text: str) -> bool:
    return folded in tombstones.fold(text)


def _of_id(store: Store, id: str, now: datetime) -> Iterator[Tombstone]:
    if any(id == claimed for claimed, _ in store.health().claims.values()):
        yield Tombstone(id=id, at=now)  # its file is broken, so the index may not know it
        return
    address = resolve(store, id)
    if address.section:
        raise InvalidInput(
            f"{id} is a section. Forget all of {address.base}, or single bullets: "
            f"`show {address.base}` gives their ids."
        )
    if address.turn is None and not address.bullet:
        yield Tombstone(id=address.base, at=now)
        return
    part = expansion(store, id)
    record, session = store.record(address.base), store.session(address.base)
    if turn := turn_at(address, store.turns):
        if turn.via == "forgotten":
            raise NotFound(f"{id} was forgotten.")
        spans = [Span.whole(address.base, turn)]
    else:
        yield Tombstone(id=part.id, at=now)
        bullets = [b for b in record.bullets() if b.id == address.bullet] if record else []
        spans = [span for span in spans_of(bullets, store.turns) if span.session == address.base]
    if session:
        made = [tombstones.of_span(session, span, now) for span in spans]
        turns = list(store.turns(address.base))
        left = filter_of(store, made).turns(session, turns)
        told = terms(f"{session.origin.title or ''} {session.origin.recap or ''}")
        lost = words_of(None, turns) - words_of(None, left) - STOP_TERMS
        yield from (replace(each, title=not lost.isdisjoint(told)) for each in made)


def _of_text(store: Store, text: str, now: datetime) -> Tombstone:
    if not isinstance(text, str) or len(tombstones.fold(text).encode(errors="replace")) < _SHORTEST:
        raise InvalidInput(f"{text!r} is too short to forget by. Give more of the text.")
    times = _times(store)  # what holds it may be dated ahead, by a caller or by a wrong clock
    made = _with_holders(tombstones.of_text(text, now), [id for id in times if times[id] > now])
    return _with_seen(made, times)


def _times(store: Store) -> dict[str, datetime]:
    sessions = {gist_id(session.id): session.started_at for session in store.sessions()}
    return {record.id: record.latest_at for record in store.records(Filter(), EVERY)} | sessions


def _with_holders(tombstone: Tombstone, ids: Iterable[str]) -> Tombstone:
    if tombstone.kind != "text":
        return tombstone
    return replace(tombstone, holders=tuple(sorted({*tombstone.holders, *ids})))


def _with_seen(tombstone: Tombstone, times: dict[str, datetime]) -> Tombstone:
    past = (at for at in times.values() if at <= tombstone.at)
    return replace(tombstone, seen=max(past, default=time.from_timestamp(0)))


def _of_scope(store: Store, project: str | None, now: datetime) -> Iterator[Tombstone]:
    if project is None:
        yield _with_seen(tombstones.of_bank(now), _times(store))
    elif check_name("project", project) in store.search.projects():
        yield _with_seen(tombstones.of_project(project, now), _times(store))
    else:
        raise NotFound(f"This bank has no project {project!r}. `status` lists the projects.")
    where = Filter(projects=None if project is None else (project,))
    # By id, so that a note that is given later, with an earlier date, is a new one.
    for record in store.records(where, EVERY):
        if record.type not in DISTILLED_TYPES or record.latest_at > now:
            yield Tombstone(id=record.id, at=now)
    for session in store.sessions():
        if project in (None, (store.record(gist_id(session.id)) or session).project):
            yield tombstones.of_session(session, now)


def _report(store: Store, plan: ForgetPlan) -> Forgotten:
    health = store.health()
    destroyed: list[Loss] = []
    trimmed: list[Loss] = []
    shared = Counter(id for handover in plan.handovers for id, _ in handover.turns)
    for id, (session, kept) in plan.sessions.items():
        gist = plan.records.get(id, (None,))[0]
        (trimmed if kept else destroyed).append(
            Loss(
                id=id,
                type="session",
                title=gist.title if gist else None,
                project=(gist or session).project,
                turns=len(plan.turns[id]) if kept else session.turns - shared[id],
                words=_words_of_session(store, plan, id, shared[id]),
            )
        )
    for id, (record, rest) in plan.records.items():
        if id not in plan.sessions:
            words = _lines_lost(record, rest)
            loss = Loss(
                id=id, type=record.type, title=record.title, project=record.project, words=words
            )
            (trimmed if rest else destroyed).append(loss)
    named = {tombstone.id for tombstone in plan.tombstones}
    for id, project in dict(health.claims.values()).items():
        if id in named - plan.ids:
            destroyed.append(Loss(id=id, type="record", title=None, project=project))

    elsewhere = []
    if sessions := [session for session, _ in plan.sessions.values()]:
        clients = sorted({session.origin.client or "" for session in sessions} - {""})
        kept_by = f" by {' and '.join(clients)}" if clients else ""
        elsewhere.append(
            f"The original transcript of {count(len(sessions), 'session')}, kept{kept_by} outside "
            "this store. Importing it again brings nothing back."
        )
    elsewhere.append("Exports, backups, and whatever was already sent to a model.")
    gone = {loss.id for loss in destroyed}
    lineages = {s.origin.lineage for s, kept in plan.sessions.values() if s.inherited and not kept}
    holders = {id for lineage in filter(None, lineages) for id in store.search.relatives(lineage)}
    holders |= {gist_id(handover.heir.id) for handover in plan.handovers}
    if holders := holders - gone:
        elsewhere.append(f"Turns shared through a fork, kept in {' and '.join(sorted(holders))}.")
    unread = (why for why in health.unread if health.claims.get(why, ("",))[0] not in gone)
    elsewhere += [f"A file that was not searched: {why}" for why in unread]
    links = (path for id in sorted(gone) for path in (store.files.paths(id) if store.files else ()))
    elsewhere += [f"{realpath(path)}, which a link leads to." for path in links if islink(path)]
    accepted = store.statuses().accepted
    elsewhere += [
        f'The rule {loss.id}, which you accepted, and which stays: "{loss.title}"'
        for loss in trimmed
        if loss.id in accepted
    ]
    listed = digest(repr(destroyed), repr(trimmed))
    return Forgotten(destroyed=destroyed, trimmed=trimmed, out_of_reach=elsewhere, plan=listed)


def _words_of_session(store: Store, plan: ForgetPlan, id: str, shared: int) -> list[str]:
    gist, rest = plan.records.get(id, (None, None))
    # Rules only quote the turns, so their lines would show the same words twice.
    by_rules = gist is None or (gist.written_by == "rules" and is_untouched(gist))
    lines = [] if gist is None or by_rules else _lines_lost(gist, rest)
    if id not in plan.turns:
        said = [turn.text for turn in store.turns(id, shared) if turn.role == "user" and turn.text]
        return [shorten(text, _SAMPLE_CHARS) for text in said[:2] + said[2:][-1:]] + lines
    words = []
    for old, new in plan.turns[id]:
        left = set(pieces(new.text))
        lost = (x for x in pieces(old.text) if x not in left and x.strip() not in left)
        words.append(" ".join(map(str.strip, lost)) if new.text else old.text)
    return words + lines


def _lines_lost(record: Record, rest: Record | None) -> list[str]:
    left = set(rest.body.split("\n") if rest else ())
    lines = [line for line in record.body.split("\n") if line not in left and line.strip()]
    reasons = rest.supersedes if rest else {}
    lines += [why for id, why in record.supersedes.items() if why and reasons.get(id) != why]
    return [line.removeprefix("- ") for line in lines if not line.startswith("## ")]
