"""Replace a memory that no longer holds, and undo that."""

from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput
from backstory.core.events import StatusChanged
from backstory.core.filters import check_query
from backstory.core.ids import Address
from backstory.core.results import Expansion, Superseded
from backstory.core.statuses import StatusChange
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
    """Replace a record or a bullet. It stays, and `recall(history=True)` finds it."""
    bank = home.bank(bank_id)
    reason = _reason(bank, reason)

    def check(store: Store) -> StatusChange:
        old, new = _supersedable(store, id), expansion(store, by)
        if "#" in new.id:
            raise _wrong_part(old)
        chain = store.statuses().chain(new.id)
        if any(old.id in (link, Address.parse(link).base) for link in chain):
            raise InvalidInput(
                f"That would be a cycle: {' → '.join([old.id, *chain])}. "
                "To go back, undo the earlier one with `backstory supersede ID --undo`."
            )
        # A turn that the replacement quotes as well is still needed.
        quoted = _quoted_turns(old.id, old.text) - _quoted_turns(new.id, new.text) - {new.id}
        turns = tuple(sorted(quoted)) if old.type in ("gist", "observation") else ()
        return StatusChange(change="superseded", id=old.id, at=time.now(), by=new.id, turns=turns)

    _submit(bank, change := bank.read(check), reason)
    return Superseded(id=change.id, superseded_by=change.by, reason=reason)


def correct(home: Home, id: str, text: str, reason: str) -> Superseded:
    """Supersede by a new note. The checks come first, so that a refusal leaves no note."""
    bank = home.bank()
    old = bank.read(lambda store: _supersedable(store, id))
    _reason(bank, reason)
    note = retain(home, text, bank_id=bank.name, project=old.project)
    return supersede(home, old.id, note.id, reason)


def restore(home: Home, id: str, *, bank_id: str | None = None) -> Superseded:
    """Undo `supersede`."""

    def check(store: Store) -> StatusChange:
        # By the log, since a person may have changed the bullet's words since.
        address = resolve(store, _bullet_quoting(store, id))
        whole = ":".join(filter(None, (address.base, address.bullet)))
        if address.turn or whole not in store.statuses().replaced:
            raise InvalidInput(f"{id} is not superseded, so there is nothing to undo.")
        return StatusChange(change="restored", id=whole, at=time.now())

    bank = home.bank(bank_id)
    _submit(bank, change := bank.read(check))
    return Superseded(id=change.id, superseded_by=None, reason=None)


def _reason(bank: Bank, given: str) -> str:
    if reason := one_line(bank.policy.redact(check_query(given)), _REASON_CHARS):
        return reason
    raise InvalidInput("Give a reason, so that no one tries the old way again.")


def _submit(bank: Bank, change: StatusChange, reason: str = "") -> None:
    bank.submit(StatusChanged(mark=change, reason=reason))
    refresh_derived(bank, distilled_near(bank, change.id))


def _supersedable(store: Store, id: str) -> Expansion:
    old = expansion(store, _bullet_quoting(store, id))
    if old.type == "turn" or "#" in old.id:
        raise _wrong_part(old)
    return old


def _wrong_part(old: Expansion) -> InvalidInput:
    return InvalidInput(
        "Only a record or a bullet can be superseded, by one of those or by a turn. "
        f"`backstory show {Address.parse(old.id).base}` lists the bullets' ids."
    )


def _bullet_quoting(store: Store, id: str) -> str:
    """A gist's lines end with their turns, so a turn stands for the one bullet that quotes it."""
    address = resolve(store, id)
    if address.turn is None:
        return id
    bullets = expansion(store, address.base).bullets
    found = [each for each, text in bullets.items() if Bullet(text).turn == address.turn]
    return found[0] if len(found) == 1 else id


def _quoted_turns(id: str, text: str) -> set[str]:
    address = Address.parse(id)
    lines = text.split("\n")[: 1 if address.bullet else None] if not address.turn else []
    bullets = (Bullet(line, address.base) for line in lines if line.endswith("]"))
    return {str(cited) for bullet in bullets for cited in bullet.cites[-1:] if cited.turn}
