"""Open the index's database, and say what its failures mean."""

import os
import sqlite3

from backstory.core.errors import StoreError
from backstory.lean.files import open_private, remove
from backstory.store import schema
from backstory.store.interface import IndexDamaged

_BUSY_SECONDS = 60
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def open_to_read(path: str) -> sqlite3.Connection | None:
    """None if there is no index that this version can use."""
    if not os.path.exists(path):
        return None
    db = _connect(path)
    try:
        if schema.is_current(db):
            return db
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            db.close()
            raise
    db.close()
    return None


def open_empty() -> sqlite3.Connection:
    """For a bank that holds nothing yet, so that reading it creates no file."""
    db = _connect(":memory:")
    schema.create(db)
    return db


def open_anew(path: str) -> sqlite3.Connection:
    for suffix in ("", "-wal", "-shm"):
        remove(path + suffix)
    open_private(path).close()  # SQLite gives its side files the same mode
    db = _connect(path)
    db.execute("PRAGMA journal_mode = WAL")
    return db


def is_damage(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE


def explain(error: BaseException, root: str) -> StoreError | None:
    """A failure of the disk or the database, as an error for a person."""
    if is_damage(error):
        return IndexDamaged(
            f"Cannot read the index in {root}: {error}. "
            "Your memories are intact; run `backstory reindex` to rebuild it."
        )
    if isinstance(error, OSError | sqlite3.OperationalError):
        return StoreError(
            f"Cannot use the store at {root}: {error}. Nothing stored has been lost. Check the "
            "folder's permissions and free space, or set BACKSTORY_HOME to another."
        )
    return None


def _connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
