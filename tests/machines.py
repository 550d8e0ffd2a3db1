"""Several stores in one test, as on several machines."""

import asyncio
import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import support

from backstory import Memory
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import gist_id
from backstory.home import Home


class Machine:
    """Each of support's functions is a method, and acts on this machine's store."""

    def __init__(self, home):
        self.home = home

    @contextmanager
    def here(self):
        with patch.dict(os.environ, BACKSTORY_HOME=str(self.home)):
            yield

    def __getattr__(self, name):
        def call(*args, **options):
            with self.here():
                return getattr(support, name)(*args, **options)

        return call

    def sync(self, *args, **options):
        return self.ask("sync", *args, **options)

    def talk(self, session_id, *texts, project="shop"):
        """The person and the assistant in turn. Returns the session's short id."""
        roles = ("user", "assistant")
        messages = [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]
        retain = Memory(self.home).retain_conversation
        return asyncio.run(retain(messages, session_id=session_id, project=project)).id

    def file(self, id):
        [path] = Path(self.home, "projects").rglob(f"*{id}.md")
        return path

    def text(self, id):
        return self.contents()["records"][id].body

    def contents(self, bank=None):
        """All that the bank holds."""

        def read(store):
            sessions = {gist_id(session.id): session for session in store.sessions()}
            return {
                "records": {r.id: r for r in store.records(Filter(), EVERY)},
                "sessions": sessions,
                "turns": {id: list(store.turns(id)) for id in sessions},
                "marks": set(store.status_changes()),
                "tombstones": set(store.tombstones()),
            }

        return Home(self.home).bank(bank).read(read)
