"""One import. It belongs to the home, since its sessions may go to several banks."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from backstory.bank import Bank, OnProgress
from backstory.bank.exporting import restore
from backstory.clients import CLIENTS
from backstory.core.errors import InvalidInput
from backstory.core.results.carrying import ImportResult
from backstory.core.scope import check_name
from backstory.core.turns import Origin
from backstory.home import Home
from backstory.home.routing import route
from backstory.lean.checkout import Checkout
from backstory.normalize.importer import Importer
from backstory.normalize.normalizer import Normalizer
from backstory.store import IndexDamaged
from backstory.store.exports import is_export


class Import:
    def __init__(
        self,
        home: Home,
        bank: str | None,
        project: str | None,
        fallback: Checkout | None,
        on_progress: OnProgress | None,
    ) -> None:
        self._home, self._bank, self._project = home, bank, project
        self._on_progress = on_progress
        self._route_anew = partial(
            route, home, create=True, bank=bank, project=project, fallback=fallback
        )
        self._closing = ExitStack()
        self._normalizers: dict[str, Normalizer] = {}  # by bank
        self._routes: dict[object, tuple[Normalizer, str] | None] = {}

    def run(self, paths: Iterable[str | os.PathLike[str]], *, embed: bool) -> ImportResult:
        transcripts, exports = self._sorted(paths)
        try:
            result = self._read(transcripts)
        except IndexDamaged:  # the second reading adds what the first did not get to
            for name in self._normalizers:
                self._home.bank(name).reindex()
            result = self._read(transcripts)
        for path in exports:
            restore(self._home.bank(self._bank), path, result, self._on_progress)
        if embed:
            for name in self._normalizers:
                self._home.bank(name).embed(fetch=True, on_progress=self._on_progress)
        return result

    def _sorted(self, paths: Iterable[str | os.PathLike[str]]) -> tuple[list[Path], list[Path]]:
        """Into transcripts and exports."""
        files = [Path(path).expanduser() for path in paths]
        exports = list(filter(is_export, files))
        if self._project is not None and exports:
            raise InvalidInput(f"{exports[0]} is an export, which has its own projects. Name none.")
        if self._project is not None:
            check_name("project", self._project)
        files = files or [path for client in CLIENTS.values() for path in client.transcripts()]
        return [path for path in files if path not in exports], exports

    def _read(self, transcripts: list[Path]) -> ImportResult:
        self._normalizers, self._routes = {}, {}
        with self._closing:
            usual = self._normalizer(self._home.bank(self._bank, self._project))
            importer = Importer(usual, self._route, moves=self._project is not None)
            report = self._on_progress and partial(self._on_progress, "Importing")
            return importer.run(transcripts, report)

    def _route(self, origin: Origin) -> tuple[Normalizer, str] | None:
        key = origin.folder, origin.remote, origin.client is None
        if key not in self._routes:
            found = self._route_anew(origin)
            self._routes[key] = found and (self._normalizer(found[0]), found[1])
        return self._routes[key]

    def _normalizer(self, bank: Bank) -> Normalizer:
        if bank.name not in self._normalizers:
            self._normalizers[bank.name] = self._closing.enter_context(bank.importing())
        return self._normalizers[bank.name]
