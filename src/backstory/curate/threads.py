"""List the threads that sessions left open, and close or reopen one."""

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.errors import NotFound
from backstory.core.events import StatusChanged
from backstory.core.filters import EVERY
from backstory.core.ids import Address
from backstory.core.records import THREADS, Record
from backstory.core.results import Thread
from backstory.core.statuses import Change, StatusChange, Statuses
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.privacy.policy import check_agents_closing
from backstory.recall.expand import resolve
from backstory.recall.filters import make_filter
from backstory.store import Store


def threads(
    home: Home,
    *,
    bank_id: str | None = None,
    scope: str | None = None,
    project: str | None = None,
    closed: bool = False,
) -> list[Thread]:
    """What sessions left open, newest first; with `closed`, what has been finished since."""
    place = home.locate(bank_id, project, scope)

    def listing(store: Store) -> list[Thread]:
        where = make_filter(store, time.now(), scope=scope, project=place.project, types=["gist"])
        statuses = store.statuses()
        return [
            thread
            for gist in store.records(where, EVERY)
            if not gist.superseded_by
            for thread in _threads_of(gist, statuses)
            if thread.id not in statuses.replaced and bool(thread.closed_by) == closed
        ]

    return place.bank.read(listing)


def close_thread(home: Home, id: str, *, bank_id: str | None = None) -> Thread:
    """Say that a thread is finished. `id` is its own, or its turn's as the brief gives it."""
    bank = home.bank(bank_id)
    if home.caller.is_agent:
        own = home.locate().project
        bank.read(lambda store: check_agents_closing(store, own, _find(store, id).id))
    return _change(bank, id, "closed")


def reopen_thread(home: Home, id: str, *, bank_id: str | None = None) -> Thread:
    """Undo `close_thread`. Distillation does not close the thread again."""
    return _change(home.bank(bank_id), id, "reopened")


def _change(bank: Bank, id: str, change: Change) -> Thread:
    whole = bank.read(lambda store: _find(store, id)).id
    bank.submit(StatusChanged(change=StatusChange(change=change, id=whole, at=time.now())))
    return bank.read(lambda store: _find(store, whole))


def _find(store: Store, id: str) -> Thread:
    address = resolve(store, id)
    gist = store.record(address.base)
    found = [
        thread
        for thread in (_threads_of(gist, store.statuses()) if gist else ())
        if address.bullet in (None, Address.parse(thread.id).bullet)
        and address.turn in (None, Bullet(thread.text).turn)
    ]
    if len(found) != 1:
        what = f"could be {' or '.join(thread.id for thread in found)}" if found else "is no thread"
        raise NotFound(f"{id} {what}. `backstory threads` lists their ids.")
    return found[0]


def _threads_of(gist: Record, statuses: Statuses) -> list[Thread]:
    texts = {str(bullet.address): bullet.line for bullet in gist.bullets(THREADS)}
    return [
        Thread(
            id=id,
            text=text,
            project=gist.project,
            branch=gist.branch,
            occurred_at=gist.latest_at,
            closed_by=(statuses.threads[id].by or "hand") if id in statuses.closed else None,
        )
        for id, text in texts.items()
    ]
