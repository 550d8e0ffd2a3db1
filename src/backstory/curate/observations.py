"""List what a project knows, and accept, decline or reword any of it."""

import re

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.events import Revised, StatusChanged
from backstory.core.filters import EVERY, Filter, check_query
from backstory.core.records import EVIDENCE, Record
from backstory.core.results import Observation
from backstory.core.statuses import Change, StatusChange
from backstory.distill.observations import STATEMENT_CHARS, reworded
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.local.layout import GLOBAL
from backstory.local.repository import repository_path
from backstory.recall.expand import resolve
from backstory.store import Current, Store

_PATH = re.compile(r"[\w./@-]+")
_ORDER = ("rule", "pitfall", "fact", "command")


def observations(
    home: Home, *, bank_id: str | None = None, project: str | None = None, declined: bool = False
) -> list[Observation]:
    """What holds in a project, or in any: the accepted first, then the most often confirmed.

    With `declined`, those that were declined instead.
    """
    place = home.locate(bank_id, project)

    def listing(store: Store) -> list[Observation]:
        records = Current(store).records(Filter(types=("observation",)), EVERY)
        found = [_described(each, store.statuses().rules.get(each.id)) for each in records]
        return [
            each
            for each in found
            if each.declined == declined
            and (
                place.project in (None, each.project) or GLOBAL in (each.accepted_in, each.project)
            )
        ]

    def rank(each: Observation) -> tuple[bool, bool, int, int]:
        return not each.accepted_in, each.kind == "command", -each.sessions, _ORDER.index(each.kind)

    return sorted(place.bank.read(listing), key=rank)


def rules(
    home: Home, *, bank_id: str | None = None, project: str | None = None
) -> list[Observation]:
    """The person's standing instructions and corrections, and all else that they have accepted."""
    found = observations(home, bank_id=bank_id, project=project)
    return [each for each in found if each.kind == "rule" or each.accepted_in]


def about_file(home: Home, file: str) -> list[Observation]:
    """Those that name the file, or that have a trigger in its path."""
    path = f"/{repository_path(file)}".casefold()

    def concerns(each: Observation) -> bool:
        named = (
            word.rstrip(".").removeprefix("./") for word in _PATH.findall(each.text.casefold())
        )
        return any(trigger.casefold() in path for trigger in each.triggers) or any(
            path.endswith(f"/{word}") for word in named
        )

    return [each for each in observations(home) if each.kind != "command" and concerns(each)]


def accept_observation(
    home: Home, id: str, *, everywhere: bool = False, bank_id: str | None = None
) -> Observation:
    """Let it lead every brief of its project or, with `everywhere`, of all projects."""
    return _change(home.bank(bank_id), id, "accepted", GLOBAL if everywhere else None)


def decline_observation(home: Home, id: str, *, bank_id: str | None = None) -> Observation:
    """Never give it to a session again, unless it is accepted later."""
    return _change(home.bank(bank_id), id, "declined", None)


def reset_observation(home: Home, id: str, *, bank_id: str | None = None) -> Observation:
    """Undo accepting or declining it, so that it is given like any other."""
    return _change(home.bank(bank_id), id, "reset", None)


def edit_observation(home: Home, id: str, text: str, *, bank_id: str | None = None) -> Observation:
    """Put it in your own words, which no later session changes."""
    bank = home.bank(bank_id)
    statement = " ".join(bank.policy.redact(check_query(text)).split()).lstrip("#-*> ")
    if not 0 < len(statement) <= STATEMENT_CHARS:
        raise InvalidInput(f"Give one sentence of at most {STATEMENT_CHARS} characters.")
    old = _find(bank, id)
    bank.submit(Revised(record=reworded(old, statement), before=old))
    return _described(_find(bank, id), bank.read(lambda store: store.statuses().rules.get(old.id)))


def _change(bank: Bank, id: str, change: Change, holds_in: str | None) -> Observation:
    record = _find(bank, id)
    made = StatusChange(change=change, id=record.id, at=time.now(), by=holds_in)
    bank.submit(StatusChanged(change=made))
    return _described(record, made)


def _find(bank: Bank, id: str) -> Record:
    record = bank.read(lambda store: store.record(resolve(store, id).base))
    if record is None or record.type != "observation":
        raise InvalidInput(f"{id} is no observation. `backstory observations` lists their ids.")
    return record


def _described(record: Record, change: StatusChange | None) -> Observation:
    accepted = change and change.change == "accepted"
    return Observation(
        id=record.id,
        kind=record.kind if record.kind in _ORDER else "rule" if record.kind else "fact",
        text=record.statement,
        project=record.project,
        sessions=record.sessions or 0,
        triggers=list(record.triggers),
        quotes=[bullet.line for bullet in record.bullets(EVIDENCE)],
        accepted_in=(change.by or record.project) if change and accepted else None,
        declined=bool(change and change.change == "declined"),
    )
