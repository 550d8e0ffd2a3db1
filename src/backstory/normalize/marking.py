"""Apply changes of standing: to the log, and for supersession to the two records as well."""

from msgspec.structs import replace

from backstory.core.ids import parse_address
from backstory.core.standing import Mark
from backstory.lean.layout import GLOBAL
from backstory.store import Store


def apply_mark(store: Store, mark: Mark, reason: str = "") -> set[str]:
    """Returns the projects whose briefs it changes."""
    if (record := store.record(parse_address(mark.id).base)) is None:  # forgotten meanwhile
        return set()
    if mark.change in ("superseded", "restored"):
        # The reason is text, so it is kept with the replacement and not in the log.
        if (former := store.standing().replaced.get(mark.id)) and former != mark.by:
            name_in_replacement(store, former, mark.id, None)
        if mark.by:
            name_in_replacement(store, mark.by, mark.id, reason)
        if mark.id == record.id:
            store.put_record(replace(record, superseded_by=mark.by))
    store.add_mark(mark)
    return {record.project, GLOBAL}


def name_in_replacement(store: Store, replacement: str, id: str, reason: str | None) -> None:
    """A reason of None takes the name out."""
    if record := store.record(parse_address(replacement).base):
        named = {old: why for old, why in record.supersedes.items() if old != id}
        store.put_record(
            replace(record, supersedes=named | ({} if reason is None else {id: reason}))
        )
