"""Turn a request to forget into tombstones, and tell what they take and what they cannot."""

from collections.abc import Iterator
from datetime import datetime

from backstory.core import time
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.events import Forget
from backstory.core.filters import EVERY, Filter, check_name
from backstory.core.ids import gist_id
from backstory.core.records import DISTILLED_TYPES, REFRESHED_TYPES, split_citation
from backstory.core.results import Forgotten, Loss
from backstory.core.sessions import Tombstone
from backstory.core.strings import count
from backstory.distill.operations import refresh_derived
from backstory.forget.plan import plan_forgetting
from backstory.home.bank import Access
from backstory.local.layout import Layout
from backstory.privacy import tombstones
from backstory.recall.expand import expand, resolve
from backstory.store import Store
from backstory.store.folder.sync_state import SyncState
from backstory.store.folder.traces import files_holding

_SHORTEST = 4  # in bytes, so that two Chinese characters are enough
_NAMED = 10

_REMAINS = (
    "The database's files until it reuses the room, and its write-ahead log, replicas and backups."
)


def forget(
    access: Access,
    id: str | None,
    project: str | None,
    matching: str | None,
    *,
    everything: bool,
    dry_run: bool,
) -> Forgotten:
    if [id, project, matching, everything or None].count(None) != 3:
        raise InvalidInput("Name one thing to forget: an id, a project, some text, or everything.")

    def plan(store: Store) -> tuple[list[Tombstone], Forgotten]:
        now = time.now()
        if id is not None:
            made = list(_of_id(store, id, now))
        elif matching is not None:
            made = [_of_text(store, matching, now)]
        else:
            made = list(_of_scope(store, project, now))
        return made, _report(store, made)

    made, forgotten = access.read(plan)
    synced = SyncState(access.layout)
    forgotten.out_of_reach.extend([_REMAINS] if access.database else synced.out_of_reach())
    if not dry_run:
        synced.drop_clone()
        access.submit(Forget(tombstones=tuple(made)))
        if everything and access.database:  # they name a person's folders, and serve no other bank
            with access.alias_table.changing_aliases() as aliases:
                aliases.clear()
        losses = forgotten.destroyed + forgotten.trimmed
        projects = {loss.project for loss in losses if loss.type in REFRESHED_TYPES}
        refresh_derived(access, sorted(projects))
        if matching is not None and not access.database:
            forgotten.out_of_reach.extend(_still_holding(access.layout, matching))
    return forgotten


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
    part = expand(store, id)
    turn = address.turn
    if address.bullet:
        yield Tombstone(id=part.id, at=now)
        turn = split_citation(part.bullets[part.id])[1]  # its words are there too
    if turn and (quoted := next(store.turns(address.base, turn - 1), None)):
        if quoted.via == "forgotten":
            raise NotFound(f"{id} was forgotten.")
        yield tombstones.of_turn(address.base, quoted, now)


def _of_text(store: Store, text: str, now: datetime) -> Tombstone:
    if not isinstance(text, str) or len(tombstones.fold(text).encode(errors="replace")) < _SHORTEST:
        raise InvalidInput(f"{text!r} is too short to forget by. Give more of the text.")
    # What holds it may be dated ahead, by a caller or by a wrong clock.
    times = {gist_id(session.id): session.started_at for session in store.sessions()}
    times = {r.id: r.latest_at for r in store.search.records(Filter(), EVERY)} | times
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
    for record in store.search.records(where, EVERY):
        if record.type not in DISTILLED_TYPES:
            yield Tombstone(id=record.id, at=now)
    for session in store.sessions():
        if project in (None, (store.record(gist_id(session.id)) or session).project):
            yield tombstones.of_session(session, now)


def _report(store: Store, made: list[Tombstone]) -> Forgotten:
    plan, health = plan_forgetting(store, made), store.health()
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
    named = {tombstone.id for tombstone in made}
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
    return Forgotten(destroyed=destroyed, trimmed=trimmed, out_of_reach=elsewhere)


def _still_holding(layout: Layout, text: str) -> list[str]:
    plain = tombstones.fold(text)
    paths = files_holding(layout, lambda content: plain in tombstones.fold(content))
    told = [f"{path} still holds the text." for path in paths[:_NAMED]]
    return told + [f"And {count(len(paths) - _NAMED, 'more file')}."] * (len(paths) > _NAMED)
