"""What a person or a program asks of a bank."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from backstory.brief.compose import compose
from backstory.brief.reminders import remind
from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.events import Note, Revised
from backstory.core.filters import EVERY, Filter, check_name, check_query, parse_scope
from backstory.core.ids import gist_id
from backstory.core.records import Record
from backstory.core.results import Expansion, RecallResult, Retained
from backstory.core.strings import CHARS_PER_TOKEN
from backstory.home.bank import EMBEDDED_IN_PASSING, Access
from backstory.local.layout import GLOBAL
from backstory.recall.expand import expand, resolve
from backstory.recall.filters import make_filter
from backstory.recall.search import Finder
from backstory.store import Store, current

if TYPE_CHECKING:
    from os import PathLike

    from backstory.core.results import Distilled, Exported, Forgotten, Status
    from backstory.curate.curator import Curator
    from backstory.curate.mental_models import MentalModels
    from backstory.reflect.operations import Reflector
    from backstory.store.folder.sync_state import Link


class Bank(Access):
    def retain(
        self,
        text: str,
        *,
        project: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        occurred_at: datetime | None = None,
        idempotency_key: str | None = None,
        written_by: str = "user",
    ) -> Retained:
        from backstory.retain.notes import make_note

        with self.policy.redacting():
            note = make_note(text, project, metadata, occurred_at, idempotency_key, written_by)
        if written_by == "agent":
            self.policy.check_agent(note.project)
        repeatable = occurred_at is None and idempotency_key is None

        def twin_of(store: Store) -> Record | None:
            id = store.search.twin(note)
            return store.record(id) if id else None

        if repeatable and (twin := self.read(twin_of)):
            # Said again, it is the latest word on its subject.
            self.submit(Revised(record=replace(twin, updated_at=note.occurred_at), before=twin))
            self.note_use([twin.id], note.occurred_at)
            return Retained(id=twin.id)
        self.submit(Note(record=note, once=repeatable))
        self.embed(Filter(types=("note",)), EMBEDDED_IN_PASSING)
        first = self.read(twin_of) if repeatable else None  # another caller may have got there
        return Retained(id=(first or note).id)

    def retain_conversation(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        session_id: str,
        project: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Retained:
        from backstory.retain.notes import make_conversation

        with self.policy.redacting():
            event = make_conversation(messages, session_id, project, metadata)
        known = self.read(lambda store: store.session(gist_id(session_id)))
        if known and project not in (None, known.project):
            raise InvalidInput(
                f"The session {session_id!r} is in the project {known.project}. A session's id "
                "must be unique in its bank, so give this conversation another."
            )
        self.submit(event)
        self.embed(Filter(session_id=session_id))
        return Retained(id=gist_id(session_id))

    def recall(
        self,
        query: str = "",
        *,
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
        now = time.given_or_now(now)
        for name, value in (("limit", limit), ("max_tokens", max_tokens)):
            if value is not None and value < 1:
                raise InvalidInput(f"{name} is {value}, and must be at least 1.")
        limit = limit and min(limit, EVERY)

        def search(store: Store) -> RecallResult:
            where = make_filter(
                store,
                now,
                scope=scope,
                project=project,
                since=since,
                until=until,
                types=types,
                section=section,
                metadata=metadata,
                file=file,
            )
            result = self.finder(store, now, history=history).recall(
                check_query(query), where, limit=limit, max_tokens=max_tokens, explain=explain
            )
            return dataclasses.replace(result, hits=self.with_staleness(store, result.hits))

        return self.read(search)

    def reflector(
        self,
        *,
        scope: str | None = None,
        project: str | None = None,
        since: str | date | None = None,
        now: datetime | None = None,
        caller: str | None = None,
    ) -> Reflector:
        from backstory.reflect.operations import Reflector

        return Reflector(self, scope=scope, project=project, since=since, now=now, caller=caller)

    def remind(
        self, prompt: str, *, project: str, session_id: str, given: Collection[str]
    ) -> tuple[str, list[str]]:
        """For the prompt hook, which has a deadline: it loads no model and waits for no writer."""
        with self.open() as store:
            finder = Finder(current(store), self.name, time.now(), lambda _: None)
            return remind(finder, prompt, parse_scope(None, project), session_id, given)

    def curator(self) -> Curator:
        from backstory.curate.curator import Curator

        return Curator(self)

    def mental_models(self) -> MentalModels:
        from backstory.curate.mental_models import MentalModels

        return MentalModels(self)

    def distill(
        self,
        *,
        scope: str | None = None,
        project: str | None = None,
        now: datetime | None = None,
        only_due: bool = False,
    ) -> Distilled:
        from backstory.distill.operations import distill

        return distill(self, scope=scope, project=project, now=now, only_due=only_due)

    def expand(self, id: str, *, now: datetime | None = None) -> Expansion:
        found = self.read(lambda store: expand(store, id))
        self.note_use([found.id], time.given_or_now(now))
        return found

    def files(self, id: str) -> list[str]:
        return self.read(lambda store: store.files(resolve(store, id).base))

    def context(
        self,
        *,
        project: str | None = None,
        branch: str | None = None,
        max_tokens: int | None = None,
        now: datetime | None = None,
    ) -> str:
        """With no project, the brief draws on all of them."""
        if project is not None:
            check_name("project", project)
        chars = self.settings.brief_chars if max_tokens is None else max_tokens * CHARS_PER_TOKEN
        at = time.given_or_now(now).timestamp()

        def brief(store: Store) -> str:
            from backstory.brief.cache import render_brief_cache

            own = render_brief_cache(store, project)[0]
            shared = None if project in (None, GLOBAL) else render_brief_cache(store, GLOBAL)[0]
            return compose(project or "", own, shared, now=at, chars=chars, branch=branch or "")

        return self.read(brief)

    def projects(self) -> list[str]:
        return self.read(lambda store: store.search.projects())

    def last_brief(self, project: str | None) -> str:
        return self.read(lambda store: store.last_brief(project or GLOBAL))

    def forget(
        self,
        id: str | None = None,
        *,
        project: str | None = None,
        matching: str | None = None,
        everything: bool = False,
        dry_run: bool = False,
    ) -> Forgotten:
        from backstory.forget.operation import forget

        return forget(self, id, project, matching, everything=everything, dry_run=dry_run)

    def export(self, path: str | PathLike[str]) -> Exported:
        from backstory.sync.export import export

        return export(self, path)

    def sync_link(self) -> Link | None:
        from backstory.store.folder.sync_state import SyncState

        return None if self.database else SyncState(self.layout).link()

    def sync_soon(self) -> None:
        """After a write that no hook made, if the person asked for sync to run by itself."""
        from backstory.local.processes import start_worker

        if (link := self.sync_link()) and link.auto:
            start_worker(self.layout.home, self.name)

    def status(self) -> Status:
        from backstory.home.status import status

        return status(self)
