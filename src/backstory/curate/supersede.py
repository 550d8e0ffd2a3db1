"""Replace a memory that no longer holds, and undo that."""

from collections.abc import Mapping
from itertools import takewhile
from typing import Any

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput
from backstory.core.events import StatusChanged
from backstory.core.filters import check_query
from backstory.core.ids import Address
from backstory.core.records import OPENING, Record
from backstory.core.results import Retained, Superseded
from backstory.core.spans import Span, spans_of, turn_at
from backstory.core.statuses import HiddenSpan, StatusChange
from backstory.core.strings import one_line
from backstory.distill.operations import distilled_near, refresh_derived
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.recall.expand import expansion, resolve
from backstory.retain.operations import retain
from backstory.store import Store

_REASON_CHARS = 500


def supersede(
    home: Home, id: str, by: str, reason: str, *, bank_id: str | None = None
) -> Superseded:
    """Replace a record, a bullet or a turn. It stays, and `recall(history=True)` finds it."""
    bank = home.bank(bank_id)
    reason = _reason(bank, reason)

    def check(store: Store) -> StatusChange:
        old, new = expansion(store, _bullet_quoting(store, id)), expansion(store, by)
        chain = store.statuses().chain(new.id)
        if any(old.id in (link, Address.parse(link).base) for link in chain):
            raise InvalidInput(
                f"That would be a cycle: {' → '.join([old.id, *chain])}. "
                "To go back, undo the earlier one with `backstory supersede ID --undo`."
            )
        spans = _spans(store, str(resolve(store, id)))
        # What the replacement quotes as well is still needed.
        for kept in _spans(store, new.id):
            spans = [
                span._replace(sentences=span.sentences - kept.sentences)
                if span.address == kept.address
                else span
                for span in spans
            ]
        hidden = tuple(HiddenSpan.of(span) for span in spans if span.sentences)
        return StatusChange(change="superseded", id=old.id, at=time.now(), by=new.id, spans=hidden)

    _submit(bank, change := bank.read(check), reason)
    return Superseded(id=change.id, superseded_by=change.by, reason=reason)


def update(
    home: Home,
    id: str,
    text: str,
    *,
    bank_id: str | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> Retained:
    """Replace a note with a new one, which keeps its project and, unless given, its metadata.

    The old one stays as history. Any of a note's earlier ids stands for the one that holds now.
    """
    bank = home.bank(bank_id)

    def latest(store: Store) -> Record:
        chain = map(store.record, store.statuses().chain(str(resolve(store, id))))
        notes = list(takewhile(lambda record: record and record.type == "note", chain))
        if not notes or notes[-1] is None:
            raise InvalidInput(f"{id} is no note. Use `supersede` to replace it.")
        return notes[-1]

    old = bank.read(latest)
    kept = old.metadata if metadata is None else metadata
    new = retain(home, text, bank_id=bank.name, project=old.project, metadata=kept)
    # Another caller may have updated it meanwhile.
    if (current := bank.read(latest).id) != new.id:
        supersede(home, current, new.id, "It was updated.", bank_id=bank.name)
    return new


def correct(home: Home, id: str, text: str, reason: str) -> Superseded:
    """Supersede by a new note. The checks come first, so that a refusal leaves no note."""
    bank = home.bank()
    old = bank.read(lambda store: expansion(store, id))
    _reason(bank, reason)
    note = retain(home, text, bank_id=bank.name, project=old.project)
    return supersede(home, old.id, note.id, reason)


def restore(home: Home, id: str, *, bank_id: str | None = None) -> Superseded:
    """Undo `supersede`."""

    def check(store: Store) -> StatusChange:
        # By the log, since a person may have changed the bullet's words since.
        match store.statuses().superseded_in(str(resolve(store, id))):
            case [old]:
                return StatusChange(change="restored", id=old, at=time.now())
            case []:
                raise InvalidInput(f"{id} is not superseded, so there is nothing to undo.")
            case several:
                raise InvalidInput(f"{id} could be {' or '.join(several)}. Give one of those.")

    bank = home.bank(bank_id)
    _submit(bank, change := bank.read(check))
    return Superseded(id=change.id, superseded_by=None, reason=None)


def _reason(bank: Bank, given: str) -> str:
    if reason := one_line(bank.policy.redact(check_query(given)), _REASON_CHARS):
        return reason
    raise InvalidInput("Give a reason, so that no one tries the old way again.")


def _submit(bank: Bank, change: StatusChange, reason: str = "") -> None:
    bank.submit(StatusChanged(change=change, reason=reason))
    refresh_derived(bank, distilled_near(bank, change.id))


def _bullet_quoting(store: Store, id: str) -> str:
    """A gist's lines end with their turns, so a turn stands for the one bullet that quotes it."""
    address = resolve(store, id)
    if address.turn is None:
        return id
    bullets = expansion(store, address.base).bullets
    found = [each for each, text in bullets.items() if Bullet(text).turn == address.turn]
    return found[0] if len(found) == 1 else id


def _spans(store: Store, id: str) -> list[Span]:
    """A turn's own words, or those that a gist, an observation or a part of one quotes."""
    address = Address.parse(id)
    if turn := turn_at(address, store.turns):
        return [Span.whole(address.base, turn)]
    record = store.record(address.base)
    if record is None or record.type not in ("gist", "observation"):
        return []
    bullets = [b for b in record.bullets(address.section) if address.bullet in (None, b.id)]
    if record.opening and not address.bullet and address.section in (None, OPENING):
        bullets.append(record.opening)
    return list(spans_of(bullets, store.turns))
