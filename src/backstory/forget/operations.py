"""Forget: turn a request into tombstones, list what they would take, and take just that."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.events import Forget
from backstory.core.filters import EVERY, Filter, check_name
from backstory.core.ids import digest, gist_id
from backstory.core.records import DISTILLED_TYPES, REFRESHED_TYPES
from backstory.core.results import Forgotten, Loss
from backstory.core.sessions import Tombstone
from backstory.core.strings import count
from backstory.distill.operations import refresh_derived
from backstory.forget.plan import ForgetPlan, plan_forgetting
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.privacy import tombstones
from backstory.recall.expand import expansion, resolve
from backstory.store import Store

_SHORTEST = 4  # in bytes, so that two Chinese characters are enough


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
    event = Forget(tombstones=tuple(made))
    bank.policy.check(bank.caller, event)

    def apply(store: Store) -> Forgotten | None:
        writer = bank.writer(store)
        with writer.batch():  # so nothing can come between the plan and its effect
            forgotten = _report(store, plan := plan_forgetting(store, made))
            if agreed not in (None, forgotten.plan):
                return None
            if synced := bank.backend.sync_state(bank.name):
                synced.drop_clone()
            name = store.inbox.add(event)  # if this is cut short, the next writer finishes it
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
    turn = address.turn
    if address.bullet:
        yield Tombstone(id=part.id, at=now)
        turn = Bullet(part.bullets[part.id]).turn  # its words are there too
    if turn and (quoted := next(store.turns(address.base, turn - 1), None)):
        if quoted.via == "forgotten":
            raise NotFound(f"{id} was forgotten.")
        yield tombstones.of_turn(address.base, quoted, now)


def _of_text(store: Store, text: str, now: datetime) -> Tombstone:
    if not isinstance(text, str) or len(tombstones.fold(text).encode(errors="replace")) < _SHORTEST:
        raise InvalidInput(f"{text!r} is too short to forget by. Give more of the text.")
    # What holds it may be dated ahead, by a caller or by a wrong clock.
    times = {gist_id(session.id): session.started_at for session in store.sessions()}
    times = {r.id: r.latest_at for r in store.records(Filter(), EVERY)} | times
    until = max([now, *times.values()])
    if until > now:
        holders = plan_forgetting(store, [tombstones.of_text(text, now, until)]).ids
        until = max([now, *(times[id] for id in holders)])
    return tombstones.of_text(text, now, until)


def _of_scope(store: Store, project: str | None, now: datetime) -> Iterator[Tombstone]:
    if project is None:
        yield tombstones.of_bank(now)
    elif check_name("project", project) in store.search.projects():
        yield tombstones.of_project(project, now)
    else:
        raise NotFound(f"This bank has no project {project!r}. `status` lists the projects.")
    where = Filter(projects=None if project is None else (project,))
    # By id, so that a note that is given later, with an earlier date, is a new one.
    for record in store.records(where, EVERY):
        if record.type not in DISTILLED_TYPES:
            yield Tombstone(id=record.id, at=now)
    for session in store.sessions():
        if project in (None, (store.record(gist_id(session.id)) or session).project):
            yield tombstones.of_session(session, now)


def _report(store: Store, plan: ForgetPlan) -> Forgotten:
    health = store.health()
    destroyed: list[Loss] = []
    trimmed: list[Loss] = []
    for id, (session, kept) in plan.sessions.items():
        gist = plan.records.get(id, (None,))[0]
        (trimmed if kept else destroyed).append(
            Loss(
                id=id,
                type="session",
                title=gist.title if gist else None,
                project=(gist or session).project,
                turns=len(plan.turns[id]) if kept else session.turns,
            )
        )
    for id, (record, rest) in plan.records.items():
        if id not in plan.sessions:
            loss = Loss(id=id, type=record.type, title=record.title, project=record.project)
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
    # Of a session and its fork, the one that was stored first has the turns that they share.
    lineages = {s.origin.lineage for s, kept in plan.sessions.values() if s.inherited and not kept}
    holders = {id for lineage in filter(None, lineages) for id in store.search.relatives(lineage)}
    if holders := holders - gone:
        elsewhere.append(f"Turns shared through a fork, kept in {' and '.join(sorted(holders))}.")
    unread = (why for why in health.unread if health.claims.get(why, ("",))[0] not in gone)
    elsewhere += [f"A file that was not searched: {why}" for why in unread]
    listed = digest(repr(destroyed), repr(trimmed))
    return Forgotten(destroyed=destroyed, trimmed=trimmed, out_of_reach=elsewhere, plan=listed)
