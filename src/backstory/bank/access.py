"""How a bank is reached: opened, caught up, written to, and mended if its index is damaged."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from backstory import recall
from backstory.core.errors import StoreError
from backstory.core.events import Event
from backstory.core.ids import parse_address
from backstory.core.results.memories import MemoryHit
from backstory.core.scope import Filter, check_name
from backstory.core.settings import Settings
from backstory.core.standing import Mark
from backstory.embed import Embedder
from backstory.lean.layout import DEFAULT_BANK, Layout
from backstory.normalize import embedding
from backstory.normalize.consent import Consent
from backstory.normalize.projects import Projects
from backstory.store import Busy, FolderStore, IndexDamaged, Nearness, NotStored, Store, current

if TYPE_CHECKING:
    from backstory.llm import Model
    from backstory.normalize.normalizer import Normalizer
    from backstory.store.postgres import Database

T = TypeVar("T")
OnProgress = Callable[[str, int, int], None]  # the stage, how much is done, and of how much

EMBEDDED_IN_PASSING = 64  # by a search or a note, so that the newest need no worker
READER_WAIT_SECONDS = 5  # for a writer, before reading what there is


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
        self.consent = Consent(home, settings, projects)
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

    def finder(self, store: Store, now: datetime, *, history: bool = False) -> recall.Finder:
        view = store if history else current(store)
        return recall.Finder(view, self.name, now, partial(self._nearness, store), history)

    def with_staleness(self, store: Store, hits: list[MemoryHit]) -> list[MemoryHit]:
        projects = self._projects
        return recall.with_staleness(hits, store.search, projects.folders, projects.removals)

    def note_use(self, ids: Iterable[str], now: datetime) -> None:
        """Expanding, citing and confirming count. If listing did, the top would feed itself."""
        with suppress(StoreError), self.open() as store:  # it may be read-only
            for id in dict.fromkeys(parse_address(id).base for id in ids):
                store.add_mark(Mark(change="used", id=id, at=now))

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
        with self.consent.redacting(), self.open(durable=False) as store:
            yield self.normalizer(store)

    def normalizer(self, store: Store) -> Normalizer:
        # Imported here: readers, rules and templates would double the start-up time of a read.
        from backstory.normalize.normalizer import Normalizer
        from backstory.normalize.templating import Templates

        home = self.layout.home
        templates = Templates(home, self.template_folders)
        return Normalizer(store, self._projects, templates, self.consent, home)

    def _nearness(self, store: Store, query: str) -> Nearness | None:
        if self.embedder.model is None or not store.search.projects():
            return None
        with suppress(OSError):  # a full or read-only store can still be searched
            self.embedder.fetch()
            embedding.fill(store, self.embedder, Filter(), EMBEDDED_IN_PASSING, None)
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
                    self.normalizer(store).drain(READER_WAIT_SECONDS)
            return read(store)

        return self._run(caught_up)

    def _run(self, operation: Callable[[Store], T]) -> T:
        try:
            with self.consent.redacting(), self.open() as store:
                return operation(store)
        except IndexDamaged:
            with self.consent.redacting(), self.open(rebuild=True) as store:
                self.normalizer(store).drain()
                return operation(store)
