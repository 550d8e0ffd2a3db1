"""The brief that a session is given, and a look back at all that one was given."""

import os
from datetime import datetime

from backstory.brief.cache import render_brief_cache
from backstory.brief.compose import compose
from backstory.core import time
from backstory.core.sessions import Delivery
from backstory.core.strings import CHARS_PER_TOKEN
from backstory.home import Home
from backstory.local.layout import GLOBAL, HOME_FOLDER
from backstory.local.repository import Checkout, read_checkout
from backstory.store import Store


def context(
    home: Home,
    *,
    bank_id: str | None = None,
    project: str | None = None,
    branch: str | None = None,
    max_tokens: int | None = None,
    now: datetime | None = None,
) -> str:
    """The brief for a new session, ready for a prompt; empty if there is nothing to tell."""
    place, at = home.locate(bank_id, project), time.given_or_now(now).timestamp()
    # A session in the home folder is told of no other project. A program may ask about all.
    name = place.project or (HOME_FOLDER if home.caller.checkout else None)
    chars = home.settings.brief_chars if max_tokens is None else max_tokens * CHARS_PER_TOKEN
    checkout = checkout_of(home, name, bank_id=bank_id)

    def brief(store: Store) -> str:
        return compose(
            name or "",
            render_brief_cache(store, name)[0],
            None if name in (None, GLOBAL) else render_brief_cache(store, GLOBAL)[0],
            now=at,
            chars=chars,
            branch=branch or checkout.branch,
            folder=checkout.folder,
            # Only a hook follows a brief with reminders, and it works in a checkout.
            reminders=home.settings.reminders and bool(checkout.folder),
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
    return place.bank.read(lambda store: store.files.last_given(name) if store.files else [])
