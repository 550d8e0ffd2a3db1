"""How a bank is reached: opened, caught up, written to, and mended if its index is damaged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from backstory.core.errors import StoreError
from backstory.core.events import Event
from backstory.core.filters import Filter, check_name
from backstory.core.ids import parse_address
from backstory.core.results import MemoryHit
from backstory.core.settings import Settings
from backstory.core.statuses import StatusChange
from backstory.llm.embeddings import Embedder
from backstory.local.layout import DEFAULT_BANK, Layout
from backstory.local.projects import Projects
from backstory.privacy.policy import CapturePolicy
from backstory.recall.search import Finder
from backstory.recall.staleness import with_staleness
from backstory.store import Busy, FolderStore, IndexDamaged, NotStored, Store, VectorQuery, current

if TYPE_CHECKING:
    from backstory.home.writer import Writer
    from backstory.llm import Model
    from backstory.store.postgres import Database


T = TypeVar("T")
OnProgress = Callable[[str, int, int], None]  # the stage, how much is done, and of how much

EMBEDDED_IN_PASSING = 64  # by a search or a note, so that the newest need no worker
READER_WAIT_SECONDS = 5  # for a writer, before reading what there is

_PASSAGES_PER_BATCH = 256


class Access:
    def __init__(
        self,
        home: str,
        name: str,
        settings: Settings,
        projects: Projects,
        database: Database | None = None,
    ) -> None:
        """With a `database` the bank is there, and `home` holds only what is this machine's."""
        self.embedder = Embedder(home, settings.embeddings)
        self.name = check_name("bank", name)
        self.layout = Layout(home, name)
        self.settings, self._projects = settings, projects
        self.policy = CapturePolicy(home, settings, projects)
        self.database, self.alias_table = database, projects.table

    @property
    def location(self) -> str:
        """The home folder, or the database's URL without its password."""
        return self.database.location if self.database else self.layout.home

    @property
    def failed_events(self) -> str:
        """Where those that could not be applied are kept."""
        return "the table backstory.events" if self.database else self.layout.failed

    def open(self, *, durable: bool = True, rebuild: bool = False) -> AbstractContextManager[Store]:
        """The store as it is, not caught up. The options are a folder's."""
        if self.database is None:
            return FolderStore(self.layout, durable=durable, rebuild=rebuild)
        from backstory.store.postgres import PostgresStore

        return PostgresStore(self.database, self.name)

    @property
    def template_folders(self) -> list[str]:
        usual = Layout(self.layout.home, DEFAULT_BANK)
        return list(dict.fromkeys([self.layout.templates, usual.templates]))

    def model(self) -> Model | None:
        """The language model, once the user has named one."""
        from backstory.llm import configured_model

        return configured_model(self.layout.home, self.settings)

    def finder(self, store: Store, now: datetime, *, history: bool = False) -> Finder:
        view = store if history else current(store)
        return Finder(view, self.name, now, partial(self._vector_query, store), history)

    def with_staleness(self, store: Store, hits: list[MemoryHit]) -> list[MemoryHit]:
        projects = self._projects
        return with_staleness(hits, store.search, projects.folders, projects.removals)

    def note_use(self, ids: Iterable[str], now: datetime) -> None:
        """Expanding, citing and confirming count. If listing did, the top would feed itself."""
        with suppress(StoreError), self.open() as store:  # it may be read-only
            for id in dict.fromkeys(parse_address(id).base for id in ids):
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
                lambda store: fill_vectors(store, self.embedder, where or Filter(), limit, report)
            )

    @contextmanager
    def importing(self) -> Iterator[Writer]:
        with self.policy.redacting(), self.open(durable=False) as store:
            yield self.writer(store)

    def writer(self, store: Store) -> Writer:
        # Imported here: readers, rules and templates would double the start-up time of a read.
        from backstory.gist.templating import Templates
        from backstory.home.writer import Writer

        home = self.layout.home
        templates = Templates(home, self.template_folders)
        return Writer(store, self._projects, templates, self.policy, home)

    def _vector_query(self, store: Store, query: str) -> VectorQuery | None:
        if self.embedder.model is None or not store.search.projects():
            return None
        with suppress(OSError):  # a full or read-only store can still be searched
            self.embedder.fetch()
            fill_vectors(store, self.embedder, Filter(), EMBEDDED_IN_PASSING, None)
        if (encoder := self.embedder.encoder()) is None:
            return None
        return store.vectors(encoder.key).near(encoder.encode(query))

    def submit(self, event: Event) -> None:
        """Queue the event and see it applied, so that the next read finds it."""
        with self.open() as store:
            name = store.enqueue(event)
        self.normalize()
        with self.open() as store:  # another process may have been the one to apply it
            reason = store.failure(name)
        if reason:
            raise NotStored(f"That was not stored ({reason}). It is kept in {self.failed_events}.")

    def read(self, read: Callable[[Store], T], *, drain: bool = True) -> T:
        def caught_up(store: Store) -> T:
            if store.is_behind() or (drain and store.pending()):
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


def fill_vectors(
    store: Store,
    embedder: Embedder,
    where: Filter,
    limit: int | None,
    on_progress: Callable[[int, int], None] | None,
) -> None:
    files = embedder.files()
    missing = store.vectors(files.key).missing(where)[:limit] if files else []
    if not missing or (encoder := embedder.encoder()) is None:
        return
    for start in range(0, len(missing), _PASSAGES_PER_BATCH):
        found = store.search.passages(missing[start : start + _PASSAGES_PER_BATCH])
        if digests := {id: p.digest for id, p in found.items() if p.digest is not None}:
            vectors = encoder.encode_all([found[id].whole for id in digests])
            store.vectors(encoder.key).add(digests, vectors)
        if on_progress:
            on_progress(min(start + _PASSAGES_PER_BATCH, len(missing)), len(missing))
