"""Forget a record or a session, and take it out of whatever was derived from it."""

from msgspec.structs import replace

from backstory.core import time
from backstory.core.ids import parse_address
from backstory.core.records import DERIVED_TYPES, Record
from backstory.core.scope import EVERY, Filter
from backstory.core.sessions import Tombstone
from backstory.normalize.marking import name_in_replacement
from backstory.normalize.repeats import lineage_digest
from backstory.store import Store


def forget(store: Store, id: str) -> None:
    for record in store.search.records(Filter(types=DERIVED_TYPES), EVERY):
        if (rest := without(record, id)) is None:
            store.discard(record.id)  # with no tombstone, so that distillation can make it again
        elif rest != record:
            store.put_record(rest)
    for old, replacement in store.standing().replaced.items():
        if parse_address(old).base == id:
            name_in_replacement(store, replacement, old, None)
    tombstone = Tombstone(id=id, at=time.now())
    if (session := store.session(id)) and (lineage := session.origin.lineage):
        tombstone = replace(
            tombstone, lineage=lineage_digest(id, lineage), until=session.updated_at
        )
    store.erase(tombstone)


def without(record: Record, id: str) -> Record | None:
    """None where the forgotten words cannot be told from the rest."""
    others = tuple(source for source in record.sources if parse_address(source).base != id)
    lines = record.body.split("\n")
    if others == record.sources:  # a line that a person changed can outlast its source
        body = "\n".join(line for line in lines if f"[{id}" not in line)
        return replace(record, body=body or f"# {record.title}")
    if record.type == "mental_model":  # what a person wrote in it stays
        lines = [line for line in lines if not record.is_generated(line)]
    elif (
        record.type != "reflect"
        or record.written_by != "rules"
        or not others
        or (record.session_id and record.sources[0] == id)
    ):  # its title may be the forgotten words
        return None
    body = "\n".join(line for line in lines if id not in line).rstrip()
    due = record.occurred_at if record.type == "mental_model" else record.updated_at
    return replace(record, sources=others, body=body or f"# {record.title}", updated_at=due)
