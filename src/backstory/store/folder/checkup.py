"""Read a folder's whole index, to find damage that no query has met yet. It changes nothing."""

import os
import sqlite3
from contextlib import closing

from backstory.local.layout import Layout
from backstory.store.folder import database
from backstory.store.folder.archive import Archive
from backstory.store.folder.index import SqliteIndexer
from backstory.store.folder.record_files import RecordFiles
from backstory.store.index import Garbled, read_record


def index_fault(layout: Layout) -> str | None:
    """What is wrong with it, in words that follow "It"; None if it is sound."""
    archive = Archive(layout.processed)
    # Before the index is read, or a turn that comes in between would seem to be missing.
    lengths = {id: archive.length(id) for id in archive.ids() if archive.session(id)}
    is_changing = os.path.exists(layout.unfinished)
    if (db := database.open_anywhere(layout.index)) is None:
        if os.path.exists(layout.index):
            return None if is_changing else "is damaged, or was made by another version"
        return "is missing" if lengths or RecordFiles(layout).stamps() else None
    with closing(db):
        try:
            _read_all(db)
            indexer = SqliteIndexer(db)
            behind = any(indexer.turns(id) < length for id, length in lengths.items())
        except (sqlite3.DatabaseError, Garbled) as error:
            if not database.is_damage(error):
                raise
            return "is damaged"
    return "lacks turns that the archive has" if behind and not is_changing else None


def _read_all(db: sqlite3.Connection) -> None:
    if db.execute("PRAGMA integrity_check(1)").fetchone() != ("ok",):
        raise Garbled
    for (record,) in db.execute("SELECT json FROM records"):
        read_record(record)
    # No remembered text holds NUL, and a page that was wiped holds nothing else.
    if any("\0\0\0\0" in text for (text,) in db.execute("SELECT text FROM passages")):
        raise Garbled
    # FTS5's own check counts as a write. Listing every term reads the same structures.
    db.execute("CREATE VIRTUAL TABLE temp.terms USING fts5vocab (main, postings, 'row')")
    db.execute("SELECT sum(doc) FROM temp.terms").fetchone()
