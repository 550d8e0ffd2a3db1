"""Forget a record or a session, and take it out of whatever was derived from it."""

from msgspec.structs import replace

from backstory.core import time
from backstory.core.ids import parse_address
from backstory.core.records import Record
from backstory.core.scope import Filter
from backstory.core.sessions import Tombstone
from backstory.normalize.repeats import lineage_digest
from backstory.store import Store

_ALL = 1 << 31


def forget(store: Store, id: str) -> None:
    for record in store.search.records(Filter(types=("reflect",)), _ALL):
        if (rest := without(record, id)) is None:
            store.erase(Tombstone(id=record.id, at=time.now()))
        elif rest != record:
            store.put_record(rest)
    tombstone = Tombstone(id=id, at=time.now())
    if (session := store.session(id)) and (lineage := session.origin.lineage):
        tombstone = replace(
            tombstone, lineage=lineage_digest(id, lineage), until=session.updated_at
        )
    store.erase(tombstone)


def without(record: Record, id: str) -> Record | None:
    """None where the forgotten words cannot be told from the rest."""
    others = tuple(source for source in record.sources if parse_address(source).base != id)
    if others == record.sources:
        return record
    is_its_subject = record.session_id is not None and record.sources[0] == id
    # Rules cite the source of every line; a model may have put anything anywhere.
    if record.written_by != "rules" or is_its_subject or not others:
        return None
    lines = [line for line in record.body.split("\n") if id not in line]
    return replace(record, sources=others, body="\n".join(lines).rstrip())
