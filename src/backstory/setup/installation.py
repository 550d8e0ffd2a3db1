"""All that setup does: wire the clients, import their history, and learn from it."""

import os
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import chain, zip_longest
from pathlib import Path

from backstory.clients.table import CLIENTS
from backstory.core.caller import OnProgress
from backstory.core.errors import InvalidInput
from backstory.core.results import Distilled, ImportResult, Observation
from backstory.core.time import now
from backstory.curate.observations import observations
from backstory.distill.operations import distill, refresh_derived
from backstory.distill.schedule import Queue
from backstory.home import Home
from backstory.llm.model import check_model_name, model_name
from backstory.local.processes import start_worker
from backstory.retain.client_memories import import_memories, memory_files
from backstory.retain.imports import import_files
from backstory.setup.entries import snippet
from backstory.setup.plan import installed_clients, named_home, plan_setup
from backstory.setup.settings_files import set_setting


class Installation:
    """Making one writes nothing, so its attributes can be shown before `apply`.

    With no names it takes the clients that are installed. Raises InvalidInput for a name that
    looks like a slip for a known one, and for an `llm` that names no model.
    """

    def __init__(
        self,
        home: Home,
        names: Sequence[str],
        *,
        bank: str | None,
        with_history: bool,
        llm: str | None = None,
    ) -> None:
        if not home.backend.takes_hooks:
            raise InvalidInput(
                "Hooks capture into a folder, and BACKSTORY_HOME names a database. Unset it for "
                "setup. With it set, `backstory import` sends the clients' history to the database."
            )
        self._home, self._bank = home, bank
        names = list(dict.fromkeys(names)) or installed_clients()
        self.clients = [name for name in names if name in CLIENTS]
        self.others = [name for name in names if name not in CLIENTS]  # get only the snippet
        for name in self.others:
            _refuse_slip(name)
        self.snippet = snippet(named_home(Path(home.path)))
        self.plan = plan_setup(self.clients, Path(home.path))
        self.history = {
            name: files
            for name in self.clients
            if with_history and (files := CLIENTS[name].transcripts())
        }
        self._followed = self.clients if with_history else []
        self.memories = {name: n for name in self._followed if (n := len(memory_files(name)))}
        self.embedder = embedder = home.bank(bank).embedder
        self.fetches_model = bool(self.clients and embedder.model and not embedder.files())
        # Hooks and the MCP server take no --bank, and learn of it from the config.
        self.new_bank = bank if bank != home.settings.bank else None
        if llm is not None:
            check_model_name(home.path, home.settings, llm)
        self.new_llm = llm if llm != home.settings.llm else None

    @property
    def has_work(self) -> bool:
        settings = self.new_bank or self.new_llm
        return bool(
            self.plan.has_work or self.history or self.memories or self.fetches_model or settings
        )

    @property
    def able_clients(self) -> list[str]:
        """The titles of those that can read their own sessions, as the model."""
        return [CLIENTS[name].title for name in self.clients if CLIENTS[name].headless]

    @property
    def llm(self) -> str | None:
        """As it is set now; "off" too is the person's choice."""
        return os.environ.get("BACKSTORY_LLM") or Home(self._home.path).settings.llm

    def apply(self, on_progress: OnProgress | None) -> ImportResult | None:
        path = self._home.path
        self.plan.apply()
        if self.new_bank:
            set_setting(path, "bank", self.new_bank)
        if self.new_llm:
            set_setting(path, "llm", self.new_llm)
        home, imported = Home(path).for_caller(on_progress=on_progress), ImportResult()
        if files := [file for files in self.history.values() for file in files]:
            imported = import_files(home, files, bank_id=self._bank)
        import_memories(home, self._followed, imported)
        self.embedder.fetch(retry=True)
        return imported if self.history or self.memories else None

    def unread(self, most: int) -> int:
        """How many of the latest sessions the model would read."""
        bank = Home(self._home.path).bank(self._bank)
        if not (most and model_name(bank.settings)):
            return 0
        return bank.read(lambda store: len(Queue(bank, store, now()).latest(None, most)))

    def learn(self, sessions: int, on_progress: OnProgress | None) -> Distilled:
        """With no sessions for a model to read, it learns what it can at no cost."""
        home = Home(self._home.path).for_caller(on_progress=on_progress)
        if sessions:
            return distill(home, bank_id=self._bank, scope="all", sessions=sessions)
        bank = home.bank(self._bank)
        refresh_derived(bank, bank.read(lambda store: store.search.projects()))
        return Distilled()

    def best(self, most: int) -> list[Observation]:
        """Of what is known, the most often confirmed, with each kind in turn."""
        known = observations(Home(self._home.path), bank_id=self._bank)
        kinds = ([each for each in known if each.kind == k] for k in ("rule", "pitfall", "fact"))
        return list(filter(None, chain.from_iterable(zip_longest(*kinds))))[:most]

    def embed_in_background(self) -> None:
        """Last of all, or the worker could pay for a session that `learn` is reading."""
        for bank in Home(self._home.path).banks() if self.embedder.files() else ():
            start_worker(self._home.path, bank.name)


def _refuse_slip(name: str) -> None:
    spellings = {
        spelling.lower(): client.name
        for client in CLIENTS.values()
        for spelling in (client.name, client.title, client.command)
    }
    if close := get_close_matches(name.lower(), spellings, n=1, cutoff=0.8):
        raise InvalidInput(
            f"Unknown client {name!r}. Did you mean {spellings[close[0]]}? "
            f"Choose from {', '.join(CLIENTS)}, or `other` for the MCP snippet."
        )
