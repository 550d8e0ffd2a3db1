"""Recall memories, and expand an id to what it names."""

import dataclasses
import os
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime
from typing import Any

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.filters import EVERY, HITS, check_query
from backstory.core.recall_results import Expansion, Page, RecallResult
from backstory.home import Home
from backstory.privacy.policy import check_may_read
from backstory.recall.expand import expansion, resolve, whole_record
from backstory.recall.filters import make_filter
from backstory.recall.hits import within_budget
from backstory.recall.search import Finder
from backstory.recall.staleness import with_staleness
from backstory.recall.team import team_expansion, team_hits
from backstory.store import Store

_OWN_FIRST = 2  # of the person's hits come before the team's
_PAGE, _LARGEST_PAGE = 100, 10_000


def recall(
    home: Home,
    query: str = "",
    *,
    bank_id: str | None = None,
    scope: str | None = None,
    project: str | None = None,
    since: str | date | None = None,
    until: str | date | None = None,
    types: Sequence[str] | None = None,
    section: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    file: str | None = None,
    limit: int | None = None,
    max_tokens: int | None = None,
    now: datetime | None = None,
    history: bool = False,
    explain: bool = False,
) -> RecallResult:
    """Ranked memories, best first; with no query, the newest gists.

    `limit` is 10 by default, except that "what did I do last week" gets all of that week.
    `scope` is `project:NAME`, `session:ID`, `global` or, by default, `all`. A hit has all of
    `metadata`, and the hits' text fits in `max_tokens`. `file` keeps to the sessions that
    changed it. "Last week" in the query is counted from `now`, in its zone.
    """
    place, now = home.locate(bank_id, project, scope), time.given_or_now(now)
    for name, value in (("limit", limit), ("max_tokens", max_tokens)):
        if value is not None and value < 1:
            raise InvalidInput(f"{name} is {value}, and must be at least 1.")
    if file and home.caller.is_remote and os.path.isabs(file):  # it would be looked for here
        raise InvalidInput("Give the file's path from the top of its repository.")

    def search(store: Store) -> RecallResult:
        where = make_filter(
            store,
            now,
            scope=scope,
            project=place.project,
            since=since,
            until=until,
            types=types,
            section=section,
            metadata=metadata,
            file=file,
        )
        result = Finder.of(place.bank, store, now, history=history).recall(
            check_query(query),
            where,
            limit=limit and min(limit, EVERY),
            max_tokens=max_tokens,
            explain=explain,
        )
        hits = with_staleness(place.bank, store, result.hits)
        said = {hit.text for hit in hits}
        if team := [
            h for h in team_hits(home, query, where, place.bank.name, now) if h.text not in said
        ]:
            own = _OWN_FIRST * result.relevant
            hits = within_budget([*hits[:own], *team, *hits[own:]][: limit or HITS], max_tokens)
        return dataclasses.replace(result, hits=hits, relevant=result.relevant or bool(team))

    return place.bank.read(search)


def expand(
    home: Home, id: str, *, bank_id: str | None = None, now: datetime | None = None
) -> Expansion:
    """A record, a section (`ID#slug`), a bullet, or a turn (`ID:t4`, `ID:end`) in context."""
    if shared := team_expansion(home, id, time.given_or_now(now)):
        return shared
    bank = home.bank(bank_id)
    found = bank.read(lambda store: expansion(store, id))
    check_may_read(home.confined_to(), found.project)
    bank.note_use([found.id], time.given_or_now(now))
    return found


def records(
    home: Home,
    *,
    bank_id: str | None = None,
    types: Sequence[str] | None = None,
    project: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    limit: int | None = None,
    cursor: str | None = None,
) -> Page:
    """The records that hold, newest first, 100 at a time. Pass a page's `next` as `cursor`."""
    place, most = home.locate(bank_id, project), _PAGE if limit is None else limit
    if not (isinstance(most, int) and 1 <= most <= _LARGEST_PAGE):
        raise InvalidInput(f"limit is {limit!r}, and must be from 1 to {_LARGEST_PAGE:,}.")

    def page(store: Store) -> Page:
        where = make_filter(store, time.now(), types=types, metadata=metadata)
        if "turn" in (where.types or ()):
            raise InvalidInput("Turns are no records. List gists, and expand ID:t1.")
        projects = (place.project,) if place.project else None
        where = replace(where, projects=projects, superseded=False, after=_after(cursor))
        found = store.records(where, most + 1)
        held = filter(None, map(store.statuses().current, found[:most]))
        last = found[most - 1] if len(found) > most else None
        return Page(
            items=[whole_record(store, record) for record in held],
            next=f"{last.latest_at.timestamp()}:{last.id}" if last else None,
        )

    return place.bank.read(page)


def _after(cursor: str | None) -> tuple[float, str] | None:
    """A place in the order, and not a count, so that writes between pages shift nothing."""
    if not cursor:
        return None
    if found := re.fullmatch(r"(-?[\d]{1,12}\.\d{1,20}):([^\0]+)", check_query(cursor)):
        return float(found[1]), found[2]
    raise InvalidInput("That is no cursor. Give the `next` of the page before.")


def record_files(home: Home, id: str, *, bank_id: str | None = None) -> list[str]:
    """Where a person can edit a record: its file, and any copies."""

    def paths(store: Store) -> list[str]:
        return store.files.paths(resolve(store, id).base) if store.files else []

    return [] if team_expansion(home, id, time.now()) else home.bank(bank_id).read(paths)
