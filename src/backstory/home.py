"""A folder or a database: its settings, its banks, and which project and bank a folder is in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from backstory.bank import Bank, OnProgress
from backstory.core.errors import InvalidInput
from backstory.core.scope import check_name
from backstory.core.settings import load_settings
from backstory.core.turns import Origin
from backstory.lean.checkout import Checkout, canonical_remote, read_checkout, working_checkout
from backstory.lean.config import choose_bank, first_match
from backstory.lean.files import names_in
from backstory.lean.layout import DEFAULT_BANK, GLOBAL, find_home
from backstory.normalize.projects import Projects
from backstory.store import IndexDamaged
from backstory.store.folder.aliases import AliasFile

if TYPE_CHECKING:
    from backstory.core.reports import ImportResult
    from backstory.normalize.normalizer import Normalizer
    from backstory.store.postgres import Database

UNSORTED = "unsorted"  # the project of a client's sessions that do not say where they ran
_URL = re.compile(r"([\w+.-]{2,}):[/\\]+")  # or what a Path has made of one


class Place(Struct, frozen=True):
    """Where a command runs. In the home or root folder there is no project."""

    bank: Bank
    project: str | None
    branch: str | None

    def project_beside(self, scope: str | None) -> str | None:
        """A read keeps to the place's project, unless it names a scope."""
        return None if scope else self.project


class Home:
    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        run_git: bool = True,
        **settings: Any,
    ) -> None:
        """With a database's URL, settings, templates and the model stay in the usual folder."""
        given = os.fspath(path or "") or os.environ.get("BACKSTORY_HOME", "")
        self.database = _database(given)
        self.path = find_home(None if self.database else given)
        self.settings = load_settings(self.path, settings)
        self._run_git = run_git

    def bank(
        self, name: str | None = None, project: str | None = None, checkout: Checkout | None = None
    ) -> Bank:
        """The named bank, or the one that the environment and the config choose."""
        if name is None:
            usual, mapped = self.settings.bank, self.settings.banks
            if mapped and project and not checkout:  # the config may know it by its folder
                folders = self._projects(None).table.aliases().get(project, {}).get("folders", [])
                checkout = Checkout(next(filter(os.path.isdir, folders), ""))
            name = choose_bank(usual, mapped, project or GLOBAL, checkout or Checkout())
        return Bank(self.path, name, self.settings, self._projects(name), self.database)

    def _projects(self, bank: str | None) -> Projects:
        """In a database each bank has its own aliases, and the usual bank's choose the bank."""
        if self.database is None:
            return Projects(AliasFile(self.path), run_git=self._run_git)
        from backstory.store.postgres import PostgresAliases

        if bank is None:
            bank = choose_bank(self.settings.bank, {}, GLOBAL, Checkout())
        table = PostgresAliases(self.database, check_name("bank", bank))
        return Projects(table, run_git=self._run_git)

    def _identify(self, bank: str | None, checkout: Checkout, *, create: bool) -> tuple[Bank, str]:
        """A checkout's bank, and its project's name there."""
        name = self._projects(bank).identify(checkout, create=create)
        chosen = self.bank(bank, name, checkout)
        if self.database and bank is None and self.settings.banks:
            name = self._projects(chosen.name).identify(checkout, create=create)
        return chosen, name

    def banks(self) -> list[Bank]:
        from urllib.parse import unquote

        if self.database:
            others = [name for name in self.database.banks() if name != DEFAULT_BANK]
        else:
            folders = names_in(os.path.join(self.path, "banks"))
            others = [unquote(name) for name in folders if name[0] != "."]
        return [self.bank(name) for name in (DEFAULT_BANK, *others)]

    def locate(
        self, *, bank: str | None = None, project: str | None = None, create: bool = False
    ) -> Place:
        """The working folder's place, or the named project's. A write passes `create`."""
        if project is not None:
            return Place(self.bank(bank, project), check_name("project", project), None)
        checkout = working_checkout()
        chosen, found = self._identify(bank, checkout, create=create)
        return Place(chosen, None if found == GLOBAL else found, checkout.branch or None)

    def import_(
        self,
        paths: Iterable[str | os.PathLike[str]],
        *,
        bank: str | None = None,
        project: str | None = None,
        fallback: Checkout | None = None,
        embed: bool = True,
        on_progress: OnProgress | None = None,
    ) -> ImportResult:
        """With no paths, imports the history of every client.

        A session goes to `project` if that is given, else to the project of the folder that it
        ran in, else to that of `fallback`.
        """
        from pathlib import Path

        from backstory.bank.exporting import restore
        from backstory.clients import CLIENTS
        from backstory.normalize.importer import Importer
        from backstory.store.exports import is_export

        files = [Path(path).expanduser() for path in paths]
        exports = list(filter(is_export, files))
        files = files or [path for client in CLIENTS.values() for path in client.transcripts()]
        files = [path for path in files if path not in exports]
        if project is not None and exports:
            raise InvalidInput(f"{exports[0]} is an export, which has its own projects. Name none.")
        if project is not None:
            check_name("project", project)

        banks: list[str] = []
        would_be = partial(self._projects(bank).identify, create=False)

        def run(stack: ExitStack) -> ImportResult:
            @cache
            def normalizer(name: str) -> Normalizer:
                banks.append(name)
                return stack.enter_context(self.bank(name).importing())

            @cache
            def route_folder(
                folder: str | None, remote: str | None, by_client: bool
            ) -> tuple[Normalizer, str] | None:
                checkout = read_checkout(folder) if folder else fallback or Checkout()
                if remote and not checkout.birthmark:
                    checkout.remote = canonical_remote(remote)
                homeless = UNSORTED if by_client and not folder and not checkout.main else None
                name = project or homeless or would_be(checkout)
                own = would_be(checkout) if project and folder else name
                if any(first_match(self.settings.exclude, each, checkout) for each in (name, own)):
                    return None
                if project or homeless:
                    return normalizer(self.bank(bank, name, checkout).name), name
                chosen, name = self._identify(bank, checkout, create=True)
                return normalizer(chosen.name), name

            def route(origin: Origin) -> tuple[Normalizer, str] | None:
                return route_folder(origin.folder, origin.remote, origin.client is not None)

            usual = normalizer(self.bank(bank, project).name)
            report = on_progress and partial(on_progress, "Importing")
            return Importer(usual, route, moves=project is not None).run(files, report)

        try:
            with ExitStack() as stack:
                result = run(stack)
        except IndexDamaged:  # the second run adds what the first did not get to
            while banks:
                self.bank(banks.pop()).reindex()
            with ExitStack() as stack:
                result = run(stack)
        for path in exports:
            restore(self.bank(bank), path, result, on_progress)
        if embed:
            for name in banks:
                self.bank(name).embed(fetch=True, on_progress=on_progress)
        return result


def _database(home: str) -> Database | None:
    """No message quotes the URL, which may hold a password."""
    if not (url := _URL.match(home)):
        return None
    if url[1] not in ("postgresql", "postgres"):
        raise InvalidInput(
            f"A {url[1]}:// URL cannot be a home. Give a folder, or a postgresql:// URL."
        )
    if not url[0].endswith("://"):
        raise InvalidInput("The database's URL has lost a slash. Give it as text, not as a Path.")
    try:
        from backstory.store.postgres import connect
    except ImportError as error:
        raise InvalidInput(
            f"PostgreSQL needs the extra `server` ({error}). Install backstory[server]."
        ) from None
    return connect(home)
