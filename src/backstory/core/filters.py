"""Which of a bank's memories a read may see, and the checks on the words that choose them."""

import json
import operator
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

from msgspec import Struct

from backstory.core.errors import InvalidInput
from backstory.core.nested import METADATA_CHARS, excess
from backstory.core.strings import encodable
from backstory.local.layout import GLOBAL, folder_name

NAME_BYTES = 200
QUERY_CHARS = 100_000
HITS = 10  # unless a limit is given
EVERY = 1 << 31  # as a limit

_RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_FORMS = 'Give a value, a list of values, or a dict of "eq", "in", "gt", "gte", "lt" or "lte".'


class Filter(Struct, frozen=True, kw_only=True):
    """Every condition that is given must hold."""

    projects: tuple[str, ...] | None = None
    session_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    types: tuple[str, ...] | None = None
    section: str | None = None
    metadata: dict[str, dict[str, Any]] = {}  # as `conditions` gives them
    superseded: bool = True  # whether superseded records are listed too
    file: str | None = None  # only the sessions that changed it
    after: tuple[float, str] | None = None  # only the records listed after this time and id
    writer: str | None = None  # only the records of a "person", an "agent" or a "client"
    bytes_at_most: int | None = None  # only the records of this size, without their metadata

    @property
    def narrows_sources(self) -> bool:
        return bool(self.projects or self.session_id or self.metadata or self.file)

    def admits(self, project: str, session_id: str | None, metadata: dict[str, Any]) -> bool:
        """For a memory that was reached by its id, and so past the index's own filtering."""
        return (
            (self.projects is None or project in self.projects)
            and self.session_id in (None, session_id)
            and meets(metadata, self.metadata)
        )


def parse_scope(scope: str | None, project: str | None = None) -> Filter:
    """`project` is short for the scope `project:NAME`. With neither, the scope is `all`."""
    if scope is not None and project is not None:
        raise InvalidInput("Give a scope or a project, not both.")
    if project is not None:
        scope = f"project:{project}"
    match ("all" if scope is None else scope).partition(":"):
        case ("all", "", ""):
            return Filter()
        case ("global", "", ""):
            return Filter(projects=(GLOBAL,))
        case ("project", _, name) if name:
            return Filter(projects=(check_name("project", name), GLOBAL))
        case ("session", _, session_id) if session_id:
            return Filter(session_id=session_id)
    raise InvalidInput(f"{scope!r} is no scope. Use project:NAME, session:ID, global or all.")


def check_name(kind: str, name: str) -> str:
    """A bank's or a project's name. It is escaped on disk, so nearly any will do."""
    if not isinstance(name, str) or not name.strip() or not name.isprintable():
        raise InvalidInput(f"{name!r} cannot name a {kind}. Use text that can be printed.")
    if len(folder_name(name, fold_safe=kind == "bank").encode()) > NAME_BYTES:
        raise InvalidInput(f"The {kind} name {name[:30]!r}… is too long. Use a shorter one.")
    return name


def check_query(query: str) -> str:
    if not isinstance(query, str):
        raise InvalidInput(f"A query is text, not {type(query).__name__}.")
    if len(query) > QUERY_CHARS:
        raise InvalidInput(
            f"The query has {len(query):,} characters, and the limit is {QUERY_CHARS:,}. "
            "Keep the part that names what you look for."
        )
    return encodable(query)


def conditions(wanted: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """A caller's filter, as the operators and operands for each key."""
    if not isinstance(wanted, Mapping | None) or excess(wanted, METADATA_CHARS):
        raise InvalidInput('A metadata filter is a small dict, such as {"topic": "ops"}.')
    try:
        plain = json.loads(json.dumps(dict(wanted or {}), default=_plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A metadata filter must be what JSON can hold: {error}.") from None
    return {key: _tests(key, value) for key, value in plain.items()}


def meets(metadata: Mapping[str, Any], wanted: Mapping[str, Mapping[str, Any]]) -> bool:
    """A list in the metadata passes if one of its items does."""
    for key, tests in wanted.items():
        if key not in metadata:
            return False
        values = [value := metadata[key], *(value if isinstance(value, list) else ())]
        if not any(all(_passes(each, *test) for test in tests.items()) for each in values):
            return False
    return True


def _tests(key: str, value: Any) -> dict[str, Any]:
    if key.startswith("$") or (key in ("AND", "OR", "NOT") and isinstance(value, list)):
        raise InvalidInput(f"A metadata filter has no {key!r}. Each of its keys must hold.")
    if not isinstance(value, dict):
        return {"in": [value, *value]} if isinstance(value, list) else {"eq": value}
    tests = {name.removeprefix("$"): operand for name, operand in value.items()}
    for name, operand in tests.items() or [("", None)]:
        is_range = name in _RANGES and type(operand) in (int, float, str)
        if not (is_range or name == "eq" or (name == "in" and isinstance(operand, list))):
            raise InvalidInput(f"Cannot filter {key!r} by {json.dumps(value):.80}. {_FORMS}")
    return tests


def _passes(value: Any, name: str, operand: Any) -> bool:
    if name not in _RANGES:
        return value in (operand if name == "in" else [operand])
    kinds = (str,) if isinstance(operand, str) else (int, float)
    return type(value) in kinds and bool(_RANGES[name](value, operand))


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return list(value)
    return value.isoformat() if isinstance(value, date) else str(value)
