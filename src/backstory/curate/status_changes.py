"""Apply status changes: to the log, and for supersession to the two records as well."""

from datetime import timedelta

from msgspec.structs import replace

from backstory.core.ids import Address
from backstory.core.statuses import StatusChange
from backstory.local.layout import GLOBAL
from backstory.store import Store


def apply_status_change(store: Store, change: StatusChange, reason: str = "") -> set[str]:
    """Returns the projects whose briefs it changes."""
    base = Address.parse(change.id).base
    if (holder := store.record(base) or store.session(base)) is None:  # forgotten meanwhile
        return set()
    if change.change in ("superseded", "restored"):
        # The reason is text, so it is kept with the replacement and not in the log.
        if (former := store.statuses().replaced.get(change.id)) and former != change.by:
            name_in_replacement(store, former, change.id, None)
        if change.by:
            name_in_replacement(store, change.by, change.id, reason)
        if record := store.record(change.id):
            store.put_record(replace(record, superseded_by=change.by))
    store.add_status_change(_as_latest(store, change))
    return {holder.project, GLOBAL}


def _as_latest(store: Store, change: StatusChange) -> StatusChange:
    """It overrules the changes before it, even one that a wrong clock dated ahead."""
    earlier = (c for c in store.changes_but_uses() if c.id == change.id)
    last = max(earlier, key=lambda each: each.at, default=None)
    if last is None or last.at < change.at:
        return change
    is_repeat = replace(last, at=change.at) == change
    return last if is_repeat else replace(change, at=last.at + timedelta(microseconds=1))


def name_in_replacement(store: Store, replacement: str, id: str, reason: str | None) -> None:
    """A reason of None takes the name out."""
    if record := store.record(Address.parse(replacement).base):
        named = {old: why for old, why in record.supersedes.items() if old != id}
        store.put_record(
            replace(record, supersedes=named | ({} if reason is None else {id: reason}))
        )
