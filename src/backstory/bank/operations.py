"""What a person or a program asks of a bank."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from backstory import recall
from backstory.bank.access import EMBEDDED_IN_PASSING, Access
from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.events import Note, Revised
from backstory.core.ids import gist_id
from backstory.core.records import Record
from backstory.core.results.memories import Expansion, RecallResult, Retained
from backstory.core.scope import EVERY, Filter, check_name, check_query, parse_scope
from backstory.core.text import CHARS_PER_TOKEN
from backstory.lean.brief import compose
from backstory.lean.layout import GLOBAL
from backstory.store import Store, current

if TYPE_CHECKING:
    from os import PathLike

    from backstory.bank.curating import Curator
    from backstory.bank.mental_models import MentalModels
    from backstory.bank.reflecting import Reflector
    from backstory.bank.sync_folder import Link
    from backstory.core.results.carrying import Exported
    from backstory.core.results.curation import Distilled
    from backstory.core.results.forgetting import Forgotten
    from backstory.core.results.status import Status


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
        from backstory.normalize.intake import make_note

        with self.consent.redacting():
            note = make_note(text, project, metadata, occurred_at, idempotency_key, written_by)
        if written_by == "agent":
            self.consent.check_agent(note.project)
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
        from backstory.normalize.intake import make_conversation

        with self.consent.redacting():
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
            where = recall.make_filter(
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
        from backstory.bank.reflecting import Reflector

        return Reflector(self, scope=scope, project=project, since=since, now=now, caller=caller)

    def remind(
        self, prompt: str, *, project: str, session_id: str, given: Collection[str]
    ) -> tuple[str, list[str]]:
        """For the prompt hook, which has a deadline: it loads no model and waits for no writer."""
        with self.open() as store:
            finder = recall.Finder(current(store), self.name, time.now(), lambda _: None)
            return recall.remind(finder, prompt, parse_scope(None, project), session_id, given)

    def curator(self) -> Curator:
        from backstory.bank.curating import Curator

        return Curator(self)

    def mental_models(self) -> MentalModels:
        from backstory.bank.mental_models import MentalModels

        return MentalModels(self)

    def distill(
        self,
        *,
        scope: str | None = None,
        project: str | None = None,
        now: datetime | None = None,
        only_due: bool = False,
    ) -> Distilled:
        from backstory.bank.distilling import distill

        return distill(self, scope=scope, project=project, now=now, only_due=only_due)

    def expand(self, id: str, *, now: datetime | None = None) -> Expansion:
        found = self.read(lambda store: recall.expand(store, id))
        self.note_use([found.id], time.given_or_now(now))
        return found

    def files(self, id: str) -> list[str]:
        return self.read(lambda store: store.files(recall.resolve(store, id).base))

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
            from backstory.normalize.fragments import render_fragments

            own = render_fragments(store, project)[0]
            shared = None if project in (None, GLOBAL) else render_fragments(store, GLOBAL)[0]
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
        from backstory.bank.forgetting import forget

        return forget(self, id, project, matching, everything=everything, dry_run=dry_run)

    def export(self, path: str | PathLike[str]) -> Exported:
        from backstory.bank.exporting import export

        return export(self, path)

    def sync_link(self) -> Link | None:
        from backstory.bank.sync_folder import SyncFolder

        return None if self.database else SyncFolder(self.layout).link()

    def sync_soon(self) -> None:
        """After a write that no hook made, if the person asked for sync to run by itself."""
        from backstory.lean.detach import start_worker

        if (link := self.sync_link()) and link.auto:
            start_worker(self.layout.home, self.name)

    def status(self) -> Status:
        from backstory.bank.status import status

        return status(self)
