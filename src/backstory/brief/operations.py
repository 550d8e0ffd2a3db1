"""The brief that a session is given, and the reminder beside a prompt."""

from collections.abc import Collection
from datetime import datetime

from backstory.brief.cache import render_brief_cache
from backstory.brief.compose import compose
from backstory.brief.reminders import choose_reminders
from backstory.core import time
from backstory.core.filters import parse_scope
from backstory.core.strings import CHARS_PER_TOKEN
from backstory.home import Home
from backstory.local.layout import GLOBAL, HOME_FOLDER
from backstory.recall.search import Finder
from backstory.store import Current, Store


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

    def brief(store: Store) -> str:
        own = render_brief_cache(store, name)[0]
        shared = None if name in (None, GLOBAL) else render_brief_cache(store, GLOBAL)[0]
        on = branch or place.branch or ""
        return compose(name or "", own, shared, now=at, chars=chars, branch=on)

    return place.bank.read(brief)


def last_brief(home: Home, *, bank_id: str | None = None, project: str | None = None) -> str:
    """What the project's latest session was given."""
    place = home.locate(bank_id, project)
    name = place.project or HOME_FOLDER
    return place.bank.read(lambda store: store.files.last_brief(name) if store.files else "")


def remind(
    home: Home, prompt: str, *, bank_id: str, project: str, session_id: str, given: Collection[str]
) -> tuple[str, list[str]]:
    """For the prompt hook, which has a deadline: it loads no model and waits for no writer."""
    with home.bank(bank_id).open() as store:
        finder = Finder(Current(store), bank_id, time.now(), lambda _: None)
        return choose_reminders(finder, prompt, parse_scope(None, project), session_id, given)
