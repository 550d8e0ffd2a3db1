"""One model's vectors, cached by the digest of their text, so that they outlive the index.

The file is the vectors' length, then rows of a digest and a vector in 8-bit integers. Search is
exact: at this size, scanning it takes less time than loading the model.
"""

import os
from collections.abc import Collection
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from backstory.core.filters import Filter
from backstory.core.passages import SOURCE_SHIFT
from backstory.core.records import RECORD_TYPES
from backstory.local.files import open_private, remove, write_file
from backstory.store.folder.index import Revision, SqliteSearch
from backstory.store.index import SAMPLE, less_common

_HEADER = 8
_SCALE = 254  # a unit vector's parts lie well within ±0.5
_CACHED_TABLES = 32
_TYPES = {type: number for number, type in enumerate((*RECORD_TYPES, "turn"))}
_ROWS_AT_ONCE = 1024  # as floats, they stay in the processor's cache

Integers = NDArray[np.int64]


class _Table(NamedTuple):
    """The passages that should have a vector, by id."""

    ids: Integers
    times: Integers
    digests: Integers
    types: Integers
    rows: Integers  # of their vectors in the file, or -1


# By file, with the revision and the file's digests. Making one takes longer than a search.
_tables: dict[str, tuple[Revision, Integers, _Table]] = {}


class FileVectors:
    def __init__(self, path: str, search: SqliteSearch) -> None:
        self._path, self._search = path, search

    def missing(self, where: Filter) -> list[int]:
        table = self._table(self._rows())
        lacking = np.flatnonzero(table.rows < 0)
        if len(lacking):
            part = _Table(*(column[lacking] for column in table))
            lacking = lacking[_within(self._search, part, where)]
        lacking = lacking[np.argsort(table.times[lacking], kind="stable")[::-1]]
        _, firsts = np.unique(table.digests[lacking], return_index=True)
        return list(table.ids[lacking[np.sort(firsts)]].tolist())

    def add(self, digests: dict[int, int], vectors: NDArray[np.float32]) -> None:
        rows = np.empty(len(digests), _row(vectors.shape[1]))
        rows["digest"] = list(digests.values())
        rows["vector"] = np.clip(np.rint(vectors * _SCALE), -127, 127)
        with self._locked():
            # Some may have been forgotten while they were being embedded.
            indexed = set(self._search.digests(digests))
            rows = rows[[pair in indexed for pair in digests.items()]]
            whole_rows = len(self._rows())
            with open_private(self._path) as file:
                file.write(vectors.shape[1].to_bytes(_HEADER, "little"))
                file.seek(_HEADER + whole_rows * rows.itemsize)  # over one that a crash cut short
                file.write(rows.tobytes())

    def near(self, vector: NDArray[np.float32]) -> "FileVectorQuery | None":
        rows = self._rows()
        if not len(rows) or rows["vector"].shape[1] != len(vector):
            return None
        sample = rows["vector"][:: len(rows) // SAMPLE + 1]
        total = sample.sum(axis=0, dtype=np.float32) / _SCALE
        target = less_common(vector, total, len(sample)) / _SCALE
        cosines = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            cosines[part] = np.vecdot(rows["vector"][part].astype(np.float32), target)
        return FileVectorQuery(self._search, self._table(rows), cosines)

    def prune(self) -> None:
        """Drop the vectors of text that is no longer in the index."""
        with self._locked():
            rows = np.array(self._rows())
            kept = rows[np.isin(rows["digest"], self._search.embeddable()[2])]
            if not len(kept):
                remove(self._path)
            elif len(kept) < len(rows):
                header = kept["vector"].shape[1].to_bytes(_HEADER, "little")
                write_file(self._path, header + kept.tobytes())

    def _table(self, rows: NDArray[np.void]) -> _Table:
        known, stored, table = _tables.get(self._path) or (None, np.empty(0, np.int64), None)
        revision, changed = self._search.revisions_since(known)
        # Rows are only appended or pruned, so the last of those that are known vouches for all.
        is_pruned = not np.array_equal(rows["digest"][: len(stored)][-1:], stored[-1:])
        if table is None or changed is None or is_pruned or len(rows) < len(stored):
            stored, table = stored[:0], self._passages(None)
        elif changed:
            stale = np.isin(table.ids >> SOURCE_SHIFT, list(changed))
            table = _Table(*(column[~stale] for column in table)) if stale.any() else table
            new = self._passages(changed)
            at = np.searchsorted(table.ids, new.ids)
            table = _Table(*(np.insert(a, at, b) for a, b in zip(table, new, strict=True)))
        elif len(rows) == len(stored):
            return table
        stored = np.append(stored, rows["digest"][len(stored) :])
        lacking, places = np.flatnonzero(table.rows < 0), table.rows.copy()
        if len(lacking) > len(stored) // 2:  # as at first, when sifting would only cost time
            found = np.arange(len(stored))
        else:
            found = np.flatnonzero(np.isin(stored, table.digests[lacking]))
        if len(found):
            found, wanted = found[np.argsort(stored[found])], table.digests[lacking]
            found = found[np.searchsorted(stored[found], wanted) % len(found)]
            places[lacking] = np.where(stored[found] == wanted, found, -1)
        if self._path not in _tables and len(_tables) >= _CACHED_TABLES:
            _tables.clear()
        _tables[self._path] = revision, stored, (table := table._replace(rows=places))
        return table

    def _passages(self, sources: set[int] | None) -> _Table:
        ids, times, digests, types = self._search.embeddable(sources)
        by_id = np.argsort(ids)
        columns = (ids, times, digests, [_TYPES.get(type, -1) for type in types], [-1] * len(ids))
        return _Table(*(np.array(column, np.int64)[by_id] for column in columns))

    def _locked(self) -> AbstractContextManager[object]:
        from filelock import FileLock

        return FileLock(f"{os.path.dirname(self._path)}.lock", mode=0o600)

    def _rows(self) -> NDArray[np.void]:
        try:
            with open(self._path, "rb") as file:
                length = int.from_bytes(file.read(_HEADER), "little")
                if 0 < length < 1 << 16:
                    count = (file.seek(0, os.SEEK_END) - _HEADER) // _row(length).itemsize
                    if count > 0:
                        return np.memmap(file, _row(length), "r", _HEADER, (count,))
        except FileNotFoundError:
            pass
        return np.empty(0, _row(1))


class FileVectorQuery:
    def __init__(self, search: SqliteSearch, table: _Table, by_row: NDArray[np.float32]) -> None:
        self._search, self._table, self._cosines = search, table, by_row[table.rows]

    def nearest(self, where: Filter, limit: int) -> list[int]:
        able = np.flatnonzero((self._table.rows >= 0) & _within(self._search, self._table, where))
        if len(able) > limit:
            able = able[np.argpartition(-self._cosines[able], limit)[:limit]]
        return list(self._table.ids[able[np.argsort(-self._cosines[able])]].tolist())

    def cosines(self, ids: Collection[int]) -> dict[int, float]:
        table, wanted = self._table, np.array(list(ids), np.int64)
        places = np.searchsorted(table.ids, wanted)
        wanted, places = wanted[places < len(table.ids)], places[places < len(table.ids)]
        places = places[(table.ids[places] == wanted) & (table.rows[places] >= 0)]
        return dict(zip(table.ids[places].tolist(), self._cosines[places].tolist(), strict=True))


def _within(search: SqliteSearch, table: _Table, where: Filter) -> NDArray[np.bool_]:
    """Times are compared in whole seconds here; `gather` checks them exactly."""
    inside = np.ones(len(table.ids), bool)
    if where.since:
        inside &= table.times >= int(where.since.timestamp())
    if where.until:
        inside &= table.times <= int(where.until.timestamp())
    if where.narrows_sources and ((scope := search.scope(where)).numbers or scope.inside):
        inside &= np.isin(table.ids >> SOURCE_SHIFT, list(scope.numbers)) == scope.inside
    if where.types:
        inside &= np.isin(table.types, [_TYPES[type] for type in where.types], kind="sort")
    if where.section:
        inside &= np.isin(table.ids, search.in_section(where.section))
    return inside


def _row(length: int) -> np.dtype[np.void]:
    return np.dtype([("digest", "<i8"), ("vector", "i1", (length,))])
