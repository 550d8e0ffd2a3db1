"""The index's copy of the log of status changes, in which each memory's uses are added up.

A use is logged without the writer's lock. So a read adds the lines that the copy still lacks.
"""

import json
import os
from collections.abc import Collection
from contextlib import suppress
from typing import NamedTuple

import msgspec

from backstory.core.statuses import StatusChange, Uses, add_uses
from backstory.local.files import names_in, stamp
from backstory.store.index import Garbled, Sql

_BACKLOG = 250  # lines, past which a reader brings the copy up to date
_ENDING_BYTES = 100
_change = msgspec.json.Decoder(StatusChange)


class _Unread(NamedTuple):
    changes: list[StatusChange]
    uses: list[StatusChange]
    ends: list[tuple[str, str, int, bytes]]  # each file's name, stamp, length and last bytes
    is_all: bool  # a file was removed or rewritten, so the copy counts for nothing


class StatusLog:
    def __init__(self, folder: str, db: Sql) -> None:
        self._folder, self._db = folder, db

    def changes(self) -> list[StatusChange]:
        if (unread := self._unread()).is_all:
            return unread.changes
        rows = self._db.execute("SELECT json FROM status_changes ORDER BY rowid")
        try:
            return [*(_change.decode(data) for (data,) in rows), *unread.changes]
        except (ValueError, TypeError) as error:
            raise Garbled(f"a status change is garbled ({error})") from None

    def uses(self, ids: Collection[str]) -> dict[str, Uses]:
        unread, ids = self._unread(), set(ids)
        known = {} if unread.is_all else self._copied_uses(ids)
        return add_uses(known, (use for use in unread.uses if use.id in ids))

    def is_behind(self) -> bool:
        unread = self._unread()
        return len(unread.changes) + len(unread.uses) > _BACKLOG

    def take_in(self) -> None:
        if (unread := self._unread()).is_all:
            for table in ("status_changes", "uses", "status_log"):
                self._db.execute(f"DELETE FROM {table}")
        uses = add_uses(self._copied_uses({use.id for use in unread.uses}), unread.uses)
        rows = ((id, each.at, each.weight) for id, each in uses.items())
        self._db.executemany("REPLACE INTO uses VALUES (?, ?, ?)", rows)
        changes = ([msgspec.json.encode(change)] for change in unread.changes)
        self._db.executemany("INSERT INTO status_changes VALUES (?)", changes)
        self._db.executemany("REPLACE INTO status_log VALUES (?, ?, ?, ?)", unread.ends)

    def _copied_uses(self, ids: set[str]) -> dict[str, Uses]:
        query = "SELECT * FROM uses WHERE id IN (SELECT value FROM json_each(?))"
        rows = self._db.execute(query, [json.dumps(list(ids))])
        return {id: Uses(at, weight) for id, at, weight in rows}

    def _unread(self, *, is_all: bool = False) -> _Unread:
        rows = () if is_all else self._db.execute("SELECT * FROM status_log")
        known, unread = {name: end for name, *end in rows}, _Unread([], [], [], is_all)
        for name in names_in(self._folder, ".jsonl"):
            was, length, ending = known.pop(name, ("", 0, b""))
            if (now := stamp(path := os.path.join(self._folder, name))) in (was, ""):
                continue
            with open(path, "rb") as file:
                file.seek(length - len(ending))
                data = file.read()
            if length and (data == ending or not data.startswith(ending)):
                return self._unread(is_all=True)
            for line in data[len(ending) :].splitlines():
                with suppress(ValueError):  # cut short by a crash, and written again since
                    change = _change.decode(line)
                    (unread.uses if change.change == "used" else unread.changes).append(change)
            if not data.endswith(b"\n"):  # it may still be being written
                data = data[: data.rfind(b"\n") + 1]
            unread.ends.append((name, now, length - len(ending) + len(data), data[-_ENDING_BYTES:]))
        return self._unread(is_all=True) if known else unread
