"""What the shared index leaves to PostgreSQL: terms in a GIN, and vectors in pgvector."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
import psycopg

from backstory.core.filters import EVERY, Filter
from backstory.core.passages import SOURCE_SHIFT
from backstory.store.index import (
    SAMPLE,
    Rows,
    Sql,
    SqlIndexer,
    SqlSearch,
    all_of,
    less_common,
    passage_conditions,
)
from backstory.store.postgres.database import Tables

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

EXACT_UP_TO = 5000  # vectors

_SHORTLIST = 1500
_EMBEDDED = "passages JOIN vectors USING (digest) WHERE digest IS NOT NULL AND model = ?"


class PostgresIndexer(SqlIndexer):
    def _post(self, terms: dict[int, str]) -> None:
        self._db.execute(
            "INSERT INTO postings SELECT id::bigint, ARRAY(SELECT backstory.bank() || ':' || term"
            " FROM unnest(string_to_array(terms, ' ')) AS term)"
            " FROM json_each_text(?::json) AS given (id, terms)",
            [_json({id: " ".join(set(spaced.split())) for id, spaced in terms.items()})],
        )

    def _unpost(self, first: int, last: int) -> None:
        self._db.execute("DELETE FROM postings WHERE id BETWEEN ? AND ?", [first, last])


class PostgresSearch(SqlSearch):
    _JSON_ARRAY = "json_agg({})::text"

    def _execute(self, query: str, values: list[Any]) -> Rows:
        return _execute_among(self._db, query, values)

    def _holders(self, terms: Sequence[str], where: Filter) -> dict[str, list[int]]:
        conditions, values = passage_conditions(where)
        if conditions:
            conditions = [f"id IN (SELECT id FROM passages WHERE {all_of(conditions)})"]
        # Not through the view: the term holds the bank, and leaves the planner no slower way.
        holding = all_of(["terms @> ARRAY[backstory.bank() || ':' || term]", *conditions])
        rows = self._execute(
            "SELECT term, array_to_json(ARRAY("
            f"SELECT id FROM backstory.postings WHERE {holding} ORDER BY id))::text"
            " FROM json_array_elements_text(?::json) AS term",
            [*values, _json(terms)],
        )
        return {term: msgspec.json.decode(ids) for term, ids in rows}


def _execute_among(db: Sql, query: str, values: list[Any]) -> Rows:
    """With a tuple for each `IN ?`."""
    lists = [list(value) if isinstance(value, tuple) else value for value in values]
    return db.execute(query.replace("IN ?", "= ANY(?)"), lists)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


class PostgresVectors:
    """One model's vectors, kept by the digest of their text, so that they outlive the index.

    A search goes over the bank's own rows. An approximate index over all banks would cut before it
    filters, and so give a small bank few of its passages or none.
    """

    def __init__(self, db: Tables, search: PostgresSearch, model: str) -> None:
        self._db, self._search, self._model = db, search, model

    def missing(self, where: Filter) -> list[int]:
        [(done,)] = self._db.execute(
            "SELECT coalesce(max(serial), 0) FROM embedded WHERE model = ?", [self._model]
        )
        # OFFSET keeps it to one look-up for each new passage, whatever the planner expects.
        lacking = (
            "passages WHERE digest IS NOT NULL AND serial > ? AND NOT EXISTS"
            " (SELECT FROM vectors WHERE model = ? AND digest = passages.digest OFFSET 0)"
        )
        [(first, last)] = self._db.execute(
            f"SELECT (SELECT serial FROM {lacking} ORDER BY serial LIMIT 1),"
            " (SELECT max(serial) FROM passages WHERE digest IS NOT NULL)",
            [done, self._model],
        )
        # A bank has one writer at a time, so no passage with a lower serial can still appear.
        if (now := first - 1 if first else last or 0) > done:
            with suppress(psycopg.Error):  # the database may be read-only
                self._db.execute(
                    "INSERT INTO backstory.embedded (model, serial) VALUES (?, ?)"
                    " ON CONFLICT (bank, model) DO UPDATE SET serial = excluded.serial",
                    [self._model, now],
                )
        if not first:
            return []
        within, values = _within(self._search, where)
        rows = _execute_among(
            self._db,
            f"SELECT id FROM (SELECT DISTINCT ON (digest) id, at FROM {lacking} AND {within}"
            " ORDER BY digest, at DESC) AS lacking ORDER BY at DESC, id DESC",
            [now, self._model, *values],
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

    def near(self, vector: NDArray[np.float32]) -> PostgresVectorQuery | None:
        import numpy as np  # slow to import

        [(total, count)] = self._db.execute(
            "SELECT sum(vector::vector)::text, count(*) FROM (SELECT vector FROM vectors"
            " WHERE model = ? ORDER BY digest LIMIT ?) AS sample",
            [self._model, SAMPLE],
        )
        if not count:
            return None
        total = np.array(msgspec.json.decode(total), np.float32)
        if len(total) != len(vector):
            return None
        target = _text(less_common(vector, total, count))
        return PostgresVectorQuery(self._db, self._search, self._model, target)


class PostgresVectorQuery:
    def __init__(self, db: Tables, search: PostgresSearch, model: str, target: str) -> None:
        self._db, self._search, self._model, self._target = db, search, model, target

    def nearest(self, where: Filter, limit: int) -> list[int]:
        def nearest_first(conditions: list[str], values: list[Any], most: int) -> list[int]:
            query = f"SELECT id FROM {_EMBEDDED} AND {all_of(conditions)}"
            query += " ORDER BY vector <#> ?::halfvec, id LIMIT ?"
            rows = _execute_among(self._db, query, [self._model, *values, self._target, most])
            return [id for (id,) in rows]

        if self._shortlist:
            conditions, values = passage_conditions(where)
            ids = nearest_first([*conditions, "digest IN ?"], [*values, self._shortlist], EVERY)
            _, numbers, inside = self._search.scope(where)
            if len(ids := [id for id in ids if (id >> SOURCE_SHIFT in numbers) is inside]) >= limit:
                return ids[:limit]
        within, values = _within(self._search, where)
        return nearest_first([within], values, limit)

    @cached_property
    def _shortlist(self) -> tuple[int, ...]:
        """In a large bank, the nearest by the signs of their parts, which are quick to compare."""
        query = (
            "SELECT digest FROM vectors WHERE model = ?"
            " AND EXISTS (SELECT FROM vectors WHERE model = ? OFFSET ?)"
            " ORDER BY bits <~> binary_quantize(?::halfvec), digest LIMIT ?"
        )
        model = self._model
        return tuple(self._db.column(query, model, model, EXACT_UP_TO, self._target, _SHORTLIST))

    def cosines(self, ids: Collection[int]) -> dict[int, float]:
        query = f"SELECT id, inner_product(vector, ?::halfvec) FROM {_EMBEDDED} AND id IN ?"
        return dict(_execute_among(self._db, query, [self._target, self._model, tuple(ids)]))


def _within(search: PostgresSearch, where: Filter) -> tuple[str, list[Any]]:
    conditions, values = passage_conditions(where)
    if where.narrows_sources and ((scope := search.scope(where)).numbers or scope.inside):
        conditions.append(f"{'' if scope.inside else 'NOT'} (id >> {SOURCE_SHIFT} IN ?)")
        values.append(tuple(scope.numbers))
    return all_of(conditions), values


def _text(vector: NDArray[np.float32]) -> str:
    return _json(vector.astype(float).round(6).tolist())
