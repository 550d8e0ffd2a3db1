"""One model's vectors in pgvector, kept by the digest of their text, so they outlive the index.

Search is exact, over the bank's own rows. An approximate index over all banks would cut before it
filters, and so give a small bank few of its passages or none.
"""

from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from backstory.core.filters import Filter
from backstory.core.passages import SOURCE_SHIFT
from backstory.store.centring import SAMPLE, less_common
from backstory.store.postgres.index import PostgresSearch, execute_among
from backstory.store.postgres.tables import Tables
from backstory.store.sql.search import all_of, passage_conditions

_EMBEDDED = "passages JOIN vectors USING (digest) WHERE digest IS NOT NULL AND model = ?"


class PostgresVectors:
    def __init__(self, db: Tables, search: PostgresSearch, model: str) -> None:
        self._db, self._search, self._model = db, search, model

    def missing(self, where: Filter) -> list[int]:
        within, values = _within(self._search, where)
        rows = execute_among(
            self._db,
            "SELECT id FROM (SELECT DISTINCT ON (digest) id, at FROM passages"
            " WHERE digest IS NOT NULL AND NOT EXISTS"
            f" (SELECT FROM vectors WHERE model = ? AND digest = passages.digest) AND {within}"
            " ORDER BY digest, at DESC) AS lacking ORDER BY at DESC, id DESC",
            [self._model, *values],
        )
        return [id for (id,) in rows]

    def add(self, digests: dict[int, int], vectors: NDArray[np.float32]) -> None:
        # Holding its passage keeps a vector from outliving text that is being forgotten.
        self._db.execute(
            "INSERT INTO vectors SELECT ?, digest, vector::halfvec"
            " FROM unnest(?::bigint[], ?::bigint[], string_to_array(?, ' '))"
            " AS given (id, digest, vector) JOIN passages USING (id, digest)"
            " ORDER BY digest FOR KEY SHARE OF passages SKIP LOCKED ON CONFLICT DO NOTHING",
            [self._model, list(digests), list(digests.values()), " ".join(map(_text, vectors))],
        )

    def near(self, vector: NDArray[np.float32]) -> "PostgresVectorQuery | None":
        [(total, count)] = self._db.execute(
            "SELECT sum(vector::vector)::text, count(*) FROM (SELECT vector FROM vectors"
            " WHERE model = ? ORDER BY digest LIMIT ?) AS sample",
            [self._model, SAMPLE],
        )
        if not count or len(total := np.array(msgspec.json.decode(total), np.float32)) != len(
            vector
        ):
            return None
        target = _text(less_common(vector, total, count))
        return PostgresVectorQuery(self._db, self._search, self._model, target)


class PostgresVectorQuery:
    def __init__(self, db: Tables, search: PostgresSearch, model: str, target: str) -> None:
        self._db, self._search, self._model, self._target = db, search, model, target

    def nearest(self, where: Filter, limit: int) -> list[int]:
        within, values = _within(self._search, where)
        rows = execute_among(
            self._db,
            f"SELECT id FROM {_EMBEDDED} AND {within} ORDER BY vector <#> ?::halfvec, id LIMIT ?",
            [self._model, *values, self._target, limit],
        )
        return [id for (id,) in rows]

    def cosines(self, ids: Collection[int]) -> dict[int, float]:
        query = f"SELECT id, inner_product(vector, ?::halfvec) FROM {_EMBEDDED} AND id IN ?"
        return dict(execute_among(self._db, query, [self._target, self._model, tuple(ids)]))


def _within(search: PostgresSearch, where: Filter) -> tuple[str, list[Any]]:
    conditions, values = passage_conditions(where)
    if where.narrows_sources:
        conditions.append(f"id >> {SOURCE_SHIFT} IN ?")
        values.append(tuple(search.sizes(where)))
    return all_of(conditions), values


def _text(vector: NDArray[np.float32]) -> str:
    return msgspec.json.encode(vector.astype(float).round(6).tolist()).decode()
