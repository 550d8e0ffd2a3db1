"""A bank's own table of aliases. A database's banks may be strangers', so they share none."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from backstory.local.aliases import Aliases
from backstory.store.postgres.database import Database
from backstory.store.postgres.tables import Tables


class PostgresAliases:
    def __init__(self, database: Database, bank: str) -> None:
        self._database, self._bank = database, bank

    def aliases(self) -> Aliases:
        with self._database.explaining():
            return _read(Tables(self._database, self._bank))

    @contextmanager
    def changing_aliases(self) -> Iterator[Aliases]:
        db = Tables(self._database, self._bank)
        with self._database.explaining(), db.writing(None):
            yield (aliases := _read(db))
            if aliases != _read(db):
                db.execute("DELETE FROM aliases")
                db.executemany(  # not msgspec: a folder's name need not be Unicode
                    "INSERT INTO aliases (project, json) VALUES (?, ?)",
                    [(project, json.dumps(known).encode()) for project, known in aliases.items()],
                )


def _read(db: Tables) -> Aliases:
    rows = db.execute("SELECT project, json FROM aliases ORDER BY serial")
    return {project: json.loads(known) for project, known in rows}
