"""The brief that a session is given, and a look back at all that one was given."""

import os
from datetime import datetime
from functools import cache, partial

from msgspec.structs import replace

from backstory.brief.cache import ranked_observations, render_brief_cache
from backstory.brief.compose import compose
from backstory.brief.lines import render_hits
from backstory.brief.team import team_lines
from backstory.core import time
from backstory.core.filters import Filter, check_query, parse_scope
from backstory.core.records import Record
from backstory.core.sessions import Delivery
from backstory.core.strings import CHARS_PER_TOKEN
from backstory.home import Home
from backstory.local.aliases import wider_projects
from backstory.local.instructions import Instructions
from backstory.local.layout import HOME_FOLDER
from backstory.local.repository import Checkout, read_checkout
from backstory.local.team import shared_for
from backstory.recall.expand import resolve
from backstory.store import Current, Store

_MATCHED = 4
_SESSIONS = 50


def context(
    home: Home,
    query: str | None = None,
    *,
    bank_id: str | None = None,
    project: str | None = None,
    branch: str | None = None,
    max_tokens: int | None = None,
    now: datetime | None = None,
) -> str:
    """The brief for a new session, ready for a prompt; empty if there is nothing to tell.

    With a `query`, such as the user's latest message, what bears on that comes early.
    """
    place, at = home.locate(bank_id, project), time.given_or_now(now)
    # A session in the home folder is told of no other project. A program may ask about all.
    name = place.project or (HOME_FOLDER if home.caller.checkout else None)
    chars = home.settings.brief_chars if max_tokens is None else max_tokens * CHARS_PER_TOKEN
    checkout = checkout_of(home, name, bank_id=bank_id)
    wider = wider_projects(place.bank.projects.table.aliases(), name, checkout) if name else []
    shared = shared_for(home.path, name, checkout.folder) if name and checkout.fingerprint else []

    def matched(store: Store) -> list[str]:
        if not check_query(query or "").strip():
            return []
        from backstory.recall.search import Finder  # slow to import

        embedded = cache(partial(place.bank.vector_query, store))
        finder = Finder(Current(store), place.bank.name, at, embedded, looks_elsewhere=False)
        find = partial(finder.recall, query or "", limit=_MATCHED)
        # The few observations are asked for apart, or the many turns would crowd them out.
        kinds = (("observation", "mental_model"), ("note", "turn"))
        results = [find(replace(parse_scope(None, name), types=types)) for types in kinds]
        return render_hits(store, (hit for r in results if r.relevant for hit in r.hits), name)

    def brief(store: Store) -> str:
        own, *others = (
            render_brief_cache(store, each, ranked_observations(store, each))[0]
            for each in (name, *wider)
        )
        return compose(
            name or "",
            own,
            others,
            now=at.timestamp(),
            # A program that only names a project has not read its files.
            loaded=Instructions(
                home.caller.client, checkout.folder if home.caller.checkout else ""
            ),
            chars=chars,
            branch=branch or checkout.branch,
            folder=checkout.folder,
            # Only a hook follows a brief with reminders, and it works in a checkout.
            reminders=home.settings.reminders and bool(checkout.folder),
            matched=matched(store),
            team=team_lines(shared),
        )

    return place.bank.read(brief)


def checkout_of(home: Home, project: str | None, *, bank_id: str | None = None) -> Checkout:
    """Where a session of the project would start: the caller's folder, if it is the project's."""
    if project is None or home.caller.is_remote:
        return Checkout()
    if home.caller.checkout and (home.locate(bank_id).project or HOME_FOLDER) == project:
        return home.caller.checkout
    known = home.locate(bank_id, project).bank.projects.table.aliases().get(project, {})
    folders = filter(os.path.isdir, known.get("folders", ()))
    return next(map(read_checkout, folders), Checkout())


def last_given(
    home: Home, *, bank_id: str | None = None, project: str | None = None
) -> list[Delivery]:
    """All that the project's latest session was given, in order."""
    place = home.locate(bank_id, project)
    name = place.project or HOME_FOLDER
    return place.bank.read(lambda store: store.files.given(name, None) if store.files else [])


def given_to(home: Home, id: str) -> list[Delivery]:
    """All that one session was given, in order. Only the latest sessions keep the words."""

    def read(store: Store) -> list[Delivery]:
        session = store.session(resolve(store, id).base)
        return store.files.given(session.project, session.id) if session and store.files else []

    return home.bank().read(read)


def briefed_sessions(home: Home, project: str) -> list[Record]:
    """The gists of those of the project's latest sessions that were given anything."""

    def read(store: Store) -> list[Record]:
        gists = store.records(Filter(projects=(project,), types=("gist",)), _SESSIONS)
        return [g for g in gists if store.files and store.files.briefed(g.session_id or "")]

    return home.bank().read(read)
