"""What the shared indexer and search leave to PostgreSQL: the inverted index, which is a GIN."""

from collections.abc import Sequence
from typing import Any

import msgspec

from backstory.core.filters import Filter
from backstory.store.sql.connection import Rows, Sql
from backstory.store.sql.indexer import SqlIndexer
from backstory.store.sql.search import SqlSearch, all_of, passage_conditions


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
    def _execute(self, query: str, values: list[Any]) -> Rows:
        return execute_among(self._db, query, values)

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


def execute_among(db: Sql, query: str, values: list[Any]) -> Rows:
    """With a tuple for each `IN ?`."""
    lists = [list(value) if isinstance(value, tuple) else value for value in values]
    return db.execute(query.replace("IN ?", "= ANY(?)"), lists)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
