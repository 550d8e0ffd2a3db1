"""All that setup does: wire the clients, import their history and fetch the embedding model."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from backstory.clients import CLIENTS
from backstory.core.caller import OnProgress
from backstory.core.errors import InvalidInput
from backstory.core.results import ImportResult
from backstory.home import Home
from backstory.local.processes import start_worker
from backstory.retain.imports import import_files
from backstory.setup.entries import snippet
from backstory.setup.plan import installed_clients, named_home, plan_setup
from backstory.setup.settings_files import set_setting


class Installation:
    """Making one writes nothing, so its attributes can be shown before `apply`.

    With no names it takes the clients that are installed. Raises InvalidInput for a name that
    looks like a slip for a known one.
    """

    def __init__(
        self, home: Home, names: Sequence[str], *, bank: str | None, with_history: bool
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
        self.embedder = embedder = home.bank(bank).embedder
        self.fetches_model = bool(self.clients and embedder.model and not embedder.files())
        # Hooks and the MCP server take no --bank, and learn of it from the config.
        self.new_bank = bank if bank != home.settings.bank else None

    @property
    def has_work(self) -> bool:
        return bool(self.plan.changes or self.history or self.fetches_model or self.new_bank)

    @property
    def model_to_offer(self) -> str | None:
        """A client that could serve as the language model, if none is named yet."""
        able = (f"client:{name}" for name in self.clients if CLIENTS[name].headless)
        return None if self._home.settings.llm else next(able, None)

    def apply(self, on_progress: OnProgress | None) -> ImportResult | None:
        path = self._home.path
        self.plan.apply()
        if self.new_bank:
            set_setting(path, "bank", self.new_bank)
        home, imported = Home(path).for_caller(on_progress=on_progress), None
        if files := [file for files in self.history.values() for file in files]:
            imported = import_files(home, files, bank_id=self._bank)
        self.embedder.fetch(retry=True)
        if imported and self.embedder.files():
            for bank in home.banks():
                start_worker(path, bank.name)  # vectors fill in in the background
        return imported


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
