"""Check a caller's scope, times and other conditions, and make a Filter of them."""

import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.filters import Filter, conditions, parse_scope
from backstory.core.ids import gist_id, slug
from backstory.core.records import RECORD_TYPES
from backstory.core.time import from_timestamp, parse_time
from backstory.local.repository import repository_path
from backstory.privacy.policy import check_may_read
from backstory.store import Reader

_SHORT_SESSION_ID = 8  # a shorter prefix could be another session's whole id


def make_filter(
    store: Reader,
    now: datetime,
    *,
    scope: str | None = None,
    project: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    types: Sequence[str] | None = None,
    section: str | None = None,
    metadata: Mapping[str, object] | None = None,
    file: str | None = None,
) -> Filter:
    types = [types] if isinstance(types, str) else types
    if unknown := set(types or ()) - {*RECORD_TYPES, "turn"}:
        raise InvalidInput(f"{min(unknown)!r} is no type. Use {', '.join(RECORD_TYPES)} or turn.")
    where = parse_scope(scope, project)
    where = replace(
        where,
        session_id=where.session_id and _whole_session_id(store, where.session_id),
        since=_instant(since, now, end=False) if since else None,
        until=_instant(until, now, end=True) if until else None,
        types=tuple(types) if types else None,
        section=_whole_section(store, slug(section)) if section else None,
        metadata=conditions(metadata),
        file=repository_path(file) if file else None,
    )
    if where.since and where.until and where.since > where.until:
        raise InvalidInput(f"The start, {since}, is later than the end, {until}. Swap them.")
    return where


def scope_within(own: str, store: Reader, scope: str | None) -> str | None:
    """The scope, for a caller that may read only its `own` project. That is all there is to it."""
    where = make_filter(store, time.now(), scope=scope)
    if where.projects:
        check_may_read(own, where.projects[0])
    elif not where.session_id:
        return None
    elif found := store.record(id := gist_id(where.session_id)) or store.session(id):
        check_may_read(own, found.project)
    return scope


def _instant(value: str | date, now: datetime, *, end: bool) -> datetime:
    try:
        return parse_time(value, now=now, end=end)
    except InvalidInput:
        from backstory.text.dates import find_period

        period = find_period(f"from {value}", now)
        # A date with something after it that was not understood, such as 25:99, is no time.
        if period is None or re.search(r"\d:\d", str(value)):
            raise
        return from_timestamp(period.end - 0.001 if end else period.start)


def _whole_session_id(store: Reader, given: str) -> str:
    """`session:ID` also takes a gist's id, or a prefix."""
    found = store.search.ids_like(given)
    if len(found) == 1 and len(given) >= _SHORT_SESSION_ID and (session := store.session(found[0])):
        return session.id
    return given


def _whole_section(store: Reader, given: str) -> str:
    """A word of a heading will do, such as `friction`."""
    known = store.search.sections()
    return given if given in known else next((s for s in known if f"-{given}" in f"-{s}"), given)
