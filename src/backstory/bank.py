"""Everything that can be done to one bank. `Memory` runs these methods off the event loop."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec.structs import replace

from backstory import recall
from backstory.core import time
from backstory.core.errors import InvalidInput, StoreError
from backstory.core.events import Event, Forget, Note
from backstory.core.ids import gist_id, slug
from backstory.core.records import RECORD_TYPES
from backstory.core.results import Expansion, Forgotten, RecallResult, Retained, Status
from backstory.core.scope import Filter, check_name, parse_scope
from backstory.core.settings import Settings
from backstory.core.text import CHARS_PER_TOKEN, encodable
from backstory.embed import Embedder
from backstory.lean.brief import compose
from backstory.lean.checkout import repository_path
from backstory.lean.files import recent_problems
from backstory.lean.layout import GLOBAL, Layout
from backstory.normalize import embedding
from backstory.normalize.projects import Projects
from backstory.store import Busy, FolderStore, IndexDamaged, Nearness, Store

if TYPE_CHECKING:
    from backstory.normalize.normalizer import Normalizer

T = TypeVar("T")
OnProgress = Callable[[str, int, int], None]  # the stage, how much is done, and of how much

QUERY_CHARS = 100_000
EMBEDDED_IN_PASSING = 64  # by a search or a note, so that the newest need no worker
READER_WAIT_SECONDS = 5  # for a writer, before reading what there is


class Bank:
    def __init__(self, home: str, name: str, settings: Settings, projects: Projects) -> None:
        self.embedder = Embedder(home, settings.embeddings)
        self.name = check_name("bank", name)
        self.layout = Layout(home, name)
        self._settings, self._projects = settings, projects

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

        note = make_note(text, project, metadata, occurred_at, idempotency_key, written_by)
        repeatable = occurred_at is None and idempotency_key is None
        if repeatable and (twin := self._read(lambda store: store.search.twin(note))):
            return Retained(id=twin)
        self._submit(Note(record=note))
        self.embed(Filter(types=("note",)), EMBEDDED_IN_PASSING)
        return Retained(id=note.id)

    def retain_conversation(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        session_id: str,
        project: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Retained:
        from backstory.normalize.intake import make_conversation

        self._submit(make_conversation(messages, session_id, project, metadata))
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
        limit: int = 10,
        max_tokens: int | None = None,
        now: datetime | None = None,
        explain: bool = False,
    ) -> RecallResult:
        if len(query) > QUERY_CHARS:
            raise InvalidInput(
                f"The query has {len(query):,} characters, and the limit is {QUERY_CHARS:,}. "
                "Keep the part that names what you look for."
            )
        now = time.aware(now) if now else time.now()
        for name, value in (("limit", limit), ("max_tokens", max_tokens)):
            if value is not None and value < 1:
                raise InvalidInput(f"{name} is {value}, and must be at least 1.")
        types = [types] if isinstance(types, str) else types
        if unknown := set(types or ()) - {*RECORD_TYPES, "turn"}:
            raise InvalidInput(
                f"{min(unknown)!r} is no type. Use {', '.join(RECORD_TYPES)} or turn."
            )
        where = replace(
            parse_scope(scope, project),
            since=time.parse_time(since, now=now) if since else None,
            until=time.parse_time(until, now=now, end=True) if until else None,
            types=tuple(types) if types else None,
            section=slug(section) if section else None,
            file=repository_path(file) if file else None,
            metadata=json.loads(json.dumps(dict(metadata or {}), default=str)),
        )

        def search(store: Store) -> RecallResult:
            narrowed = _with_whole_session_id(store, where)
            finder = recall.Finder(store, self.name, now, partial(self._nearness, store))
            return finder.recall(
                encodable(query), narrowed, limit=limit, max_tokens=max_tokens, explain=explain
            )

        return self._read(search)

    def remind(
        self, prompt: str, *, project: str, session_id: str, given: Collection[str]
    ) -> tuple[str, list[str]]:
        """For the prompt hook, which has a deadline: it loads no model and waits for no writer."""
        with FolderStore(self.layout) as store:
            finder = recall.Finder(store, self.name, time.now(), lambda _: None)
            return recall.remind(finder, prompt, parse_scope(None, project), session_id, given)

    def expand(self, id: str) -> Expansion:
        return self._read(lambda store: recall.expand(store, id))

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
        chars = self._settings.brief_chars if max_tokens is None else max_tokens * CHARS_PER_TOKEN
        at = (now or time.now()).timestamp()

        def brief(store: Store) -> str:
            from backstory.normalize.fragments import render_fragments

            own = render_fragments(store, project)[0]
            shared = None if project in (None, GLOBAL) else render_fragments(store, GLOBAL)[0]
            return compose(project or "", own, shared, now=at, chars=chars, branch=branch or "")

        return self._read(brief)

    def last_brief(self, project: str | None) -> str:
        return self._read(lambda store: store.last_brief(project or GLOBAL))

    def forget(self, id: str, *, dry_run: bool = False) -> Forgotten:
        doomed = self._read(lambda store: _describe(store, id))
        if not dry_run:
            self._submit(Forget(id=doomed.id))
        return doomed

    def status(self) -> Status:
        def report(store: Store) -> Status:
            counts, health = store.search.counts(), store.health()
            latest = store.search.records(Filter(types=("gist",)), 1)
            model, why_not = self.embedder.files(), self.embedder.why_not()
            return Status(
                home=self.layout.home,
                bank_id=self.name,
                projects=store.search.projects(),
                sessions=counts.pop("session"),
                turns=counts.pop("turn"),
                records=counts,
                latest_gist_at=latest[0].latest_at if latest else None,
                recall=f"keyword-only: {why_not}" if why_not else f"hybrid: {self.embedder.model}",
                vectors_missing=len(store.vectors(model.key).missing(Filter())) if model else 0,
                pending=health.pending,
                failed=health.failed,
                problems=health.problems + recent_problems(self.layout.home),
            )

        return self._read(report, drain=False)

    def normalize(self) -> tuple[int, dict[str, str]]:
        """Drain the inbox. Returns the number of events applied, and why others failed."""

        def drain(store: Store) -> tuple[int, dict[str, str]]:
            normalizer = self.normalizer(store)
            normalizer.drain()
            return normalizer.applied, normalizer.failures

        return self._run(drain)

    def reindex(self) -> list[str]:
        """Returns the problems of the files that had to be left out."""

        def rebuild(store: Store) -> list[str]:
            with self.normalizer(store).batch():
                store.reindex()
            return store.health().problems

        return self._run(rebuild)

    def embed(
        self,
        where: Filter | None = None,
        limit: int | None = None,
        *,
        fetch: bool = False,
        on_progress: OnProgress | None = None,
    ) -> None:
        """Give vectors to the passages that lack them. Only `fetch` downloads the model."""
        if fetch:
            self.embedder.fetch(retry=True)
        if self.embedder.files():
            report = on_progress and partial(on_progress, "Embedding")
            self._run(
                lambda store: embedding.fill(store, self.embedder, where or Filter(), limit, report)
            )

    @contextmanager
    def importing(self) -> Iterator[Normalizer]:
        with FolderStore(self.layout, durable=False) as store:
            yield self.normalizer(store)

    def normalizer(self, store: Store) -> Normalizer:
        # Imported here: readers, rules and templates would double the start-up time of a read.
        from backstory.normalize.normalizer import Normalizer
        from backstory.normalize.templating import Templates

        home = self.layout.home
        folders = dict.fromkeys([self.layout.templates, Layout(home, "default").templates])
        return Normalizer(store, self._projects, Templates(home, list(folders)), home)

    def _nearness(self, store: Store, query: str) -> Nearness | None:
        if self.embedder.model is None or not store.search.projects():
            return None
        self.embedder.fetch()
        if (encoder := self.embedder.encoder()) is None:
            return None
        embedding.fill(store, self.embedder, Filter(), EMBEDDED_IN_PASSING, None)
        return store.vectors(encoder.key).near(encoder.encode(query))

    def _submit(self, event: Event) -> None:
        """Queue the event and see it applied, so that the next read finds it."""
        with FolderStore(self.layout) as store:
            name = store.enqueue(event)
        if reason := self.normalize()[1].get(name):
            raise StoreError(f"That was not stored ({reason}). It is kept in {self.layout.failed}.")

    def _read(self, read: Callable[[Store], T], *, drain: bool = True) -> T:
        def caught_up(store: Store) -> T:
            if store.is_behind() or (drain and store.pending()):
                with suppress(Busy):
                    self.normalizer(store).drain(READER_WAIT_SECONDS)
            return read(store)

        return self._run(caught_up)

    def _run(self, operation: Callable[[Store], T]) -> T:
        try:
            with FolderStore(self.layout) as store:
                return operation(store)
        except IndexDamaged:
            with FolderStore(self.layout, rebuild=True) as store:
                self.normalizer(store).drain()
                return operation(store)


def _with_whole_session_id(store: Store, where: Filter) -> Filter:
    """`session:ID` also takes a gist's id, or a prefix."""
    found = store.search.ids_like(where.session_id) if where.session_id else []
    session = store.session(found[0]) if len(found) == 1 else None
    is_short = session and where.session_id and len(session.id) > len(where.session_id) >= 8
    if session and (is_short or found == [where.session_id]):
        return replace(where, session_id=session.id)
    return where


def _describe(store: Store, id: str) -> Forgotten:
    address = recall.resolve(store, id)
    if address.turn or address.bullet or address.section:
        raise InvalidInput(
            f"{id} is only a part of {address.base}. Forget all of {address.base}, "
            "or edit its file to take a line out."
        )
    record, session = store.record(address.base), store.session(address.base)
    holder = record or session
    assert holder
    return Forgotten(
        id=address.base,
        type=record.type if record and not session else "session",
        title=record.title if record else None,
        project=holder.project,
        session_id=session.id if session else None,
        turns=session.turns if session else 0,
    )
