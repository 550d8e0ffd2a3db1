"""The index's tables. Changing them needs no migration: an index of another version is rebuilt."""

import sqlite3

from backstory.text import terms

VERSION = 1000 * terms.VERSION + 5

_SCHEMA = """
CREATE TABLE files (path TEXT PRIMARY KEY, stamp TEXT, id TEXT, problem TEXT) WITHOUT ROWID;
CREATE INDEX files_by_id ON files (id);

CREATE TABLE records (
    id TEXT PRIMARY KEY, type TEXT, project TEXT, branch TEXT, started REAL, latest REAL,
    digest TEXT, json BLOB
);
CREATE INDEX records_by_time ON records (project, type, latest, branch);
CREATE INDEX records_by_body ON records (digest);

CREATE TABLE sources (
    number INTEGER PRIMARY KEY, id TEXT UNIQUE, project TEXT, session_id TEXT, lineage TEXT,
    title TEXT, client TEXT, branch TEXT, metadata TEXT, superseded_by TEXT, supersedes TEXT,
    turns INTEGER DEFAULT 0, size INTEGER DEFAULT 0
);
CREATE INDEX sources_superseded ON sources (id, superseded_by) WHERE superseded_by IS NOT NULL;
CREATE INDEX sources_by_session ON sources (session_id);
CREATE INDEX sources_by_lineage ON sources (lineage);

CREATE TABLE passages (
    id INTEGER PRIMARY KEY, type TEXT, at REAL, turn INTEGER, role TEXT, via TEXT, speaker TEXT,
    section TEXT, context TEXT, digest INTEGER, text TEXT
);
CREATE INDEX passages_by_section ON passages (section) WHERE section IS NOT NULL;
CREATE INDEX passages_to_embed ON passages (digest, at) WHERE digest IS NOT NULL;

-- It changes with every change to the passages, so that what is made from them can be cached.
CREATE TABLE revision (token INTEGER);
INSERT INTO revision VALUES (random());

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


def is_current(db: sqlite3.Connection) -> bool:
    return bool(db.execute("PRAGMA user_version").fetchone()[0] == VERSION)


def create(db: sqlite3.Connection) -> None:
    """Start afresh inside the open transaction, so that readers keep the old index meanwhile."""
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' ORDER BY rootpage"
    for (table,) in db.execute(listing).fetchall():  # a virtual table first: it drops its own
        db.execute(f'DROP TABLE IF EXISTS "{table}"')
    for statement in _SCHEMA.split(";"):
        db.execute(statement)
    db.execute(f"PRAGMA user_version = {VERSION}")
