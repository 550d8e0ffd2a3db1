"""The index's SQLite file: its tables, opening it, and what its failures mean.

Changing the tables needs no migration: an index of another version is rebuilt.
"""

import errno
import os
import sqlite3

from backstory.core.errors import StoreError
from backstory.local.files import open_private, remove
from backstory.store.index import Garbled
from backstory.store.interface import IndexDamaged
from backstory.text import terms

VERSION = 1000 * terms.VERSION + 7

_SCHEMA = """
CREATE TABLE files (
    path TEXT PRIMARY KEY, stamp TEXT, id TEXT, problem TEXT, project TEXT
) WITHOUT ROWID;
CREATE INDEX files_by_id ON files (id);
CREATE INDEX files_by_time ON files (project, CAST(stamp AS INTEGER));

CREATE TABLE records (
    id TEXT PRIMARY KEY, type TEXT, project TEXT, branch TEXT, started REAL, latest REAL,
    digest TEXT, json BLOB, writer INTEGER
);
CREATE INDEX records_by_time ON records (project, type, latest, branch);
CREATE INDEX records_by_type ON records (type, latest);
CREATE INDEX records_by_writer ON records (type, writer, latest);
CREATE INDEX records_by_project_and_writer ON records (project, type, writer, latest);
CREATE INDEX records_by_body ON records (digest);

CREATE TABLE sources (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, project TEXT, session_id TEXT, lineage TEXT,
    title TEXT, client TEXT, branch TEXT, metadata TEXT, superseded_by TEXT, supersedes TEXT,
    turns INTEGER DEFAULT 0, size INTEGER DEFAULT 0
);
CREATE INDEX sources_superseded ON sources (id, superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX sources_by_session ON sources (session_id);
CREATE INDEX sources_by_lineage ON sources (lineage);
CREATE INDEX sources_by_project ON sources (project);
CREATE INDEX sources_by_size ON sources (project, size) WHERE size != 1;

CREATE TABLE totals (
    project TEXT, kind TEXT, count INTEGER, PRIMARY KEY (project, kind)
) WITHOUT ROWID;

CREATE TABLE passages (
    id INTEGER PRIMARY KEY, type TEXT, at REAL, turn INTEGER, role TEXT, via TEXT, speaker TEXT,
    section TEXT, context TEXT, digest INTEGER, text TEXT
);
CREATE INDEX passages_by_section ON passages (section) WHERE section IS NOT NULL;
CREATE INDEX passages_to_embed ON passages (digest, at, type) WHERE digest IS NOT NULL;

-- The latest changes to the passages, so that what a process has made from them can follow.
CREATE TABLE revisions (number INTEGER PRIMARY KEY, token INTEGER, source INTEGER);
INSERT INTO revisions VALUES (1, random(), 0);

CREATE TABLE status_changes (json BLOB);
CREATE TABLE uses (id TEXT PRIMARY KEY, at REAL, weight REAL) WITHOUT ROWID;
CREATE TABLE status_log (name TEXT PRIMARY KEY, stamp TEXT, length INTEGER, ending BLOB);

CREATE TABLE tombstones (key TEXT, json BLOB, PRIMARY KEY (key, json)) WITHOUT ROWID;
CREATE TABLE tombstone_log (stamp TEXT);
INSERT INTO tombstone_log VALUES ('');

CREATE TABLE edits (
    name TEXT, path TEXT, source INTEGER, turn INTEGER, PRIMARY KEY (name, path, source)
) WITHOUT ROWID;

-- Only an inverted index: terms are made, and weighed, by code that every back end shares.
CREATE VIRTUAL TABLE postings USING fts5 (
    terms, content='', detail=none, columnsize=0, tokenize="ascii tokenchars '+#'"
);
-- Fewer, larger merges keep an import's cost level as the index grows.
INSERT INTO postings (postings, rank) VALUES ('automerge', 12), ('crisismerge', 32)
"""


_BUSY_SECONDS = 60
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_NO_ROOM = (
    *(sqlite3.SQLITE_READONLY, sqlite3.SQLITE_CANTOPEN),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
)
# These come of one name, and say nothing about the disk.
_BAD_NAME = (errno.ENAMETOOLONG, errno.EILSEQ, errno.EINVAL, errno.EISDIR, errno.ELOOP)


def create_tables(db: sqlite3.Connection) -> None:
    """Start afresh inside the open transaction, so that readers keep the old index meanwhile."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rootpage"
    for (table,) in db.execute(listing).fetchall():  # a virtual table first: it drops its own
        db.execute(f'DROP TABLE IF EXISTS "{table}"')
    for statement in _SCHEMA.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {VERSION}")


def open_to_read(path: str) -> sqlite3.Connection | None:
    """None if there is no index that this version can use."""
    return _if_current(_connect(path)) if os.path.exists(path) else None


def open_anywhere(path: str) -> sqlite3.Connection | None:
    """The same, but also where the disk is full or read-only, for one who will not write."""
    try:
        return open_to_read(path)
    except sqlite3.OperationalError as error:
        if _code(error) not in _NO_ROOM:
            raise
    # Readers make side files. Where they cannot, no writer is at work that they must heed.
    from pathlib import Path

    if os.path.exists(log := f"{path}-wal") and os.path.getsize(log):
        return _if_current(_connect(f"{Path(path).as_uri()}?mode=ro&readonly_shm=1", uri=True))
    return _if_current(_connect(f"{Path(path).as_uri()}?immutable=1", uri=True))


def _if_current(db: sqlite3.Connection) -> sqlite3.Connection | None:
    try:
        if db.execute("PRAGMA user_version").fetchone()[0] == VERSION:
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
    create_tables(db)
    return db


def open_anew(path: str) -> sqlite3.Connection:
    for suffix in ("", "-wal", "-shm"):
        remove(path + suffix)
    open_private(path).close()  # SQLite gives its side files the same mode
    db = _connect(path)
    db.execute("PRAGMA journal_mode = WAL")
    return db


def is_damage(error: BaseException) -> bool:
    undecodable = isinstance(error, sqlite3.OperationalError) and "Could not decode" in str(error)
    return undecodable or isinstance(error, Garbled) or _code(error) in _DAMAGE


def is_own_failure(error: BaseException) -> bool:
    """Whether the disk or the database failed, and would for any other event too."""
    if isinstance(error, OSError):
        return error.errno not in _BAD_NAME
    return isinstance(error, sqlite3.OperationalError) or is_damage(error)


def explain(error: BaseException, root: str) -> StoreError | None:
    """A failure of the disk or the database, as an error for a person."""
    if is_damage(error):
        return IndexDamaged(
            f"Cannot read the index in {root}: {str(error).partition(' with text')[0]}. "
            "Your memories are intact; run `backstory reindex` to rebuild it."
        )
    if isinstance(error, OSError | sqlite3.OperationalError):
        return StoreError(
            f"Cannot use the store at {root}: {error}. Nothing stored has been lost. Check the "
            "folder's permissions and free space, or set BACKSTORY_HOME to another."
        )
    return None


def _code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def _connect(path: str, *, uri: bool = False) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None, uri=uri)
