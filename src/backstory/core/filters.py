"""Which of a bank's memories a read may see, and the checks on the words that choose them."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from backstory.core.errors import InvalidInput
from backstory.core.metadata import meets
from backstory.core.strings import encodable
from backstory.local.layout import GLOBAL, folder_name

NAME_BYTES = 200
QUERY_CHARS = 100_000
HITS = 10  # unless a limit is given
EVERY = 1 << 31  # as a limit


class Filter(Struct, frozen=True, kw_only=True):
    """Every condition that is given must hold."""

    projects: tuple[str, ...] | None = None
    session_id: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    types: tuple[str, ...] | None = None
    section: str | None = None
    metadata: dict[str, dict[str, Any]] = {}  # as `metadata.conditions` gives them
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
