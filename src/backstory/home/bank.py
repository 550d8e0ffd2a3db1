"""One bank, as operations reach it: caught up, written to, and mended if its index is damaged."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from msgspec.structs import replace

from backstory.core.caller import Caller, OnProgress
from backstory.core.errors import StoreError
from backstory.core.events import Event, StatusChanged
from backstory.core.filters import Filter
from backstory.core.ids import Address
from backstory.core.settings import Settings
from backstory.core.statuses import StatusChange
from backstory.llm.embeddings import Embedder
from backstory.local.layout import DEFAULT_BANK, Layout
from backstory.local.projects import Projects
from backstory.privacy.policy import CapturePolicy, check_agents_change
from backstory.store import Busy, IndexDamaged, NotStored, Store, VectorQuery
from backstory.store.backend import Backend
from backstory.text.passages import prose_of

if TYPE_CHECKING:
    from backstory.home.writer import Writer
    from backstory.llm.model import Model


T = TypeVar("T")

EMBEDDED_IN_PASSING = 64  # by a search or a note, so that the newest need no worker
READER_WAIT_SECONDS = 5  # for a writer, before reading what there is

_PASSAGES_PER_BATCH = 256


class Bank:
    def __init__(
        self,
        home: str,
        name: str,
        settings: Settings,
        projects: Projects,
        backend: Backend,
        caller: Caller,
    ) -> None:
        self.name, self.settings, self.projects = name, settings, projects
        self.backend, self.caller = backend, caller
        self.layout = Layout(home, name)
        self.embedder = Embedder(home, settings.embeddings)
        self.policy = CapturePolicy(home, settings, projects)

    def open(self, *, durable: bool = True, rebuild: bool = False) -> AbstractContextManager[Store]:
        """The store as it is, not caught up."""
        return self.backend.open(self.name, durable=durable, rebuild=rebuild)

    @property
    def template_folders(self) -> list[str]:
        usual = Layout(self.layout.home, DEFAULT_BANK)
        return list(dict.fromkeys([self.layout.templates, usual.templates]))

    def model(self, client: str | None = None) -> Model | None:
        """The language model that may read a session of `client`, or else all sessions."""
        from backstory.llm.model import configured_model

        model = configured_model(self.layout.home, self.settings, client)
        return model and dataclasses.replace(model, bank=self.name)

    def note_use(self, ids: Iterable[str], now: datetime) -> None:
        """Expanding, citing and confirming count. If listing did, the top would feed itself."""
        if not self.caller.may_write:
            return
        with suppress(StoreError), self.open() as store:  # it may be read-only
            for id in dict.fromkeys(Address.parse(id).base for id in ids):
                store.add_status_change(StatusChange(change="used", id=id, at=now))

    def normalize(self) -> tuple[int, dict[str, str]]:
        """Drain the inbox. Returns the number of events applied, and why others failed."""

        def drain(store: Store) -> tuple[int, dict[str, str]]:
            writer = self.writer(store)
            writer.drain()
            return writer.applied, writer.failures

        return self._run(drain)

    def reindex(self) -> list[str]:
        """Returns the problems of the files that had to be left out."""

        def rebuild(store: Store) -> list[str]:
            with self.writer(store).batch():
                store.reindex()
            return store.health().problems

        return self._run(rebuild)

    def embed(
        self, where: Filter | None = None, limit: int | None = None, *, fetch: bool = False
    ) -> None:
        """Give vectors to the passages that lack them. Only `fetch` downloads the model."""
        if fetch:
            self.embedder.fetch(retry=True)
        if self.embedder.files():
            report = self.caller.on_progress
            self._run(lambda store: self._fill_vectors(store, where or Filter(), limit, report))

    @contextmanager
    def importing(self) -> Iterator[Writer]:
        with self.policy.redacting(), self.open(durable=False) as store:
            yield self.writer(store)

    def writer(self, store: Store) -> Writer:
        # Imported here: readers, rules and templates would double the start-up time of a read.
        from backstory.home.writer import Writer

        return Writer(self, store)

    def vector_query(self, store: Store, query: str) -> VectorQuery | None:
        """None where there is no embedding model."""
        if self.embedder.model is None or not store.search.projects():
            return None
        with suppress(OSError):  # a full or read-only store can still be searched
            self.embedder.fetch()
            self._fill_vectors(store, Filter(), EMBEDDED_IN_PASSING, None)
        if (encoder := self.embedder.encoder()) is None:
            return None
        return store.vectors(encoder.key).near(encoder.encode(prose_of(query)))

    def submit(self, event: Event) -> None:
        """Queue the event and see it applied, so that the next read finds it."""
        self.policy.check(self.caller, event)
        if self.caller.is_agent and isinstance(event, StatusChanged):
            change, own = event.change, self.policy.project_of(self.caller)
            self.read(lambda store: check_agents_change(store, own, change))
            # It is shown beside the replacement, which may be the person's.
            event = replace(event, reason=event.reason and f"{event.reason} (says an agent)")
        with self.open() as store:
            name = store.inbox.add(event)
        self.normalize()
        with self.open() as store:  # another process may have been the one to apply it
            reason = store.inbox.failure(name)
        if reason:
            kept_in = self.backend.failed_events(self.name)
            raise NotStored(f"That was not stored ({reason}). It is kept in {kept_in}.")

    def read(self, read: Callable[[Store], T], *, drain: bool = True) -> T:
        """After taking in what has changed. It is called again if the index proves damaged."""

        def caught_up(store: Store) -> T:
            if store.is_behind() or (drain and store.inbox.pending()):
                with suppress(Busy):
                    self.writer(store).drain(READER_WAIT_SECONDS)
            return read(store)

        return self._run(caught_up)

    def _run(self, operation: Callable[[Store], T]) -> T:
        try:
            with self.policy.redacting(), self.open() as store:
                return operation(store)
        except IndexDamaged:
            with self.policy.redacting(), self.open(rebuild=True) as store:
                self.writer(store).drain()
                return operation(store)

    def _fill_vectors(
        self, store: Store, where: Filter, limit: int | None, on_progress: OnProgress | None
    ) -> None:
        """It is slow work, so it holds up no other writer."""
        files = self.embedder.files()
        missing = store.vectors(files.key).missing(where)[:limit] if files else []
        if not missing or (encoder := self.embedder.encoder()) is None:
            return
        for start in range(0, len(missing), _PASSAGES_PER_BATCH):
            found = store.search.passages(missing[start : start + _PASSAGES_PER_BATCH])
            if digests := {id: p.digest for id, p in found.items() if p.digest is not None}:
                vectors = encoder.encode_all([prose_of(found[id].whole) for id in digests])
                store.vectors(encoder.key).add(digests, vectors)
            if on_progress:
                done = min(start + _PASSAGES_PER_BATCH, len(missing))
                on_progress("Embedding", done, len(missing))
