"""One model's vectors, cached by the digest of their text, so that they outlive the index.

The file is the vectors' length, then rows of a digest and a vector in 8-bit integers. Search is
exact: at this size, scanning it takes less time than loading the model.
"""

import os
from collections.abc import Collection
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray

from backstory.core.passages import SOURCE_SHIFT
from backstory.core.scope import Filter
from backstory.lean.files import open_private, remove, write_file
from backstory.store.search import SqliteSearch

_HEADER = 8
_SCALE = 254  # a unit vector's parts lie well within ±0.5
_SAMPLE = 1000
_ROWS_AT_ONCE = 1024  # as floats, they stay in the processor's cache

Integers = NDArray[np.int64]


class FileVectors:
    def __init__(self, path: str, search: SqliteSearch) -> None:
        self._path, self._search = path, search

    def missing(self, where: Filter) -> list[int]:
        ids, digests = _wanted(self._search, where)
        lacking = np.flatnonzero(~np.isin(digests, self._rows()["digest"]))[::-1]
        _, firsts = np.unique(digests[lacking], return_index=True)
        return list(ids[lacking[np.sort(firsts)]].tolist())

    def add(self, digests: dict[int, int], vectors: NDArray[np.float32]) -> None:
        rows = np.empty(len(digests), _row(vectors.shape[1]))
        rows["digest"] = list(digests.values())
        rows["vector"] = np.clip(np.rint(vectors * _SCALE), -127, 127)
        with self._locked():
            # Some may have been forgotten while they were being embedded.
            standing = set(self._search.digests(digests))
            rows = rows[[pair in standing for pair in digests.items()]]
            whole_rows = len(self._rows())
            with open_private(self._path) as file:
                file.write(vectors.shape[1].to_bytes(_HEADER, "little"))
                file.seek(_HEADER + whole_rows * rows.itemsize)  # over one that a crash cut short
                file.write(rows.tobytes())

    def near(self, vector: NDArray[np.float32]) -> "FileNearness | None":
        rows = self._rows()
        if not len(rows) or rows["vector"].shape[1] != len(vector):
            return None
        sample = rows["vector"][:: len(rows) // _SAMPLE + 1]
        # A few passages say little about what is common to a bank.
        common = sample.sum(axis=0, dtype=np.float32) / _SCALE / (len(sample) + _SAMPLE // 10)
        target = (vector - common) / _SCALE
        cosines = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            part = slice(start, start + _ROWS_AT_ONCE)
            cosines[part] = np.einsum("ij,j", rows["vector"][part].astype(np.float32), target)
        return FileNearness(self._search, np.array(rows["digest"]), cosines)

    def prune(self) -> None:
        """Drop the vectors of text that is no longer in the index."""
        with self._locked():
            rows = np.array(self._rows())
            kept = rows[np.isin(rows["digest"], _wanted(self._search, Filter())[1])]
            if not len(kept):
                remove(self._path)
            elif len(kept) < len(rows):
                header = kept["vector"].shape[1].to_bytes(_HEADER, "little")
                write_file(self._path, header + kept.tobytes())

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


class FileNearness:
    def __init__(self, search: SqliteSearch, digests: Integers, cosines: NDArray[np.float32]):
        order = np.argsort(digests)
        self._search, self._digests, self._cosines = search, digests[order], cosines[order]

    def nearest(self, where: Filter, limit: int) -> list[int]:
        ids, cosines = self._look_up(*_wanted(self._search, where))
        best = np.argpartition(-cosines, limit)[:limit] if len(ids) > limit else slice(None)
        return list(ids[best][np.argsort(-cosines[best])].tolist())

    def cosines(self, ids: Collection[int]) -> dict[int, float]:
        pairs = np.array(self._search.digests(ids), np.int64).reshape(-1, 2)
        found, cosines = self._look_up(pairs[:, 0], pairs[:, 1])
        return dict(zip(found.tolist(), cosines.tolist(), strict=True))

    def _look_up(self, ids: Integers, digests: Integers) -> tuple[Integers, NDArray[np.float32]]:
        places = np.searchsorted(self._digests, digests) % len(self._digests)
        present = self._digests[places] == digests
        return ids[present], self._cosines[places[present]]


def _wanted(search: SqliteSearch, where: Filter) -> tuple[Integers, Integers]:
    """The passages that should have a vector, oldest first, and their digests."""
    ids, digests = (np.array(column, np.int64) for column in search.embeddable(where))
    if where.narrows_sources:
        inside = np.isin(ids >> SOURCE_SHIFT, list(search.sizes(where)))
        return ids[inside], digests[inside]
    return ids, digests


def _row(length: int) -> np.dtype[np.void]:
    return np.dtype([("digest", "<i8"), ("vector", "i1", (length,))])
