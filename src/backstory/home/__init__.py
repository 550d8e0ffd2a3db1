"""A folder or a database: its settings, its banks, and which project and bank a folder is in."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from backstory.core.errors import InvalidInput
from backstory.core.filters import check_name
from backstory.core.settings import load_settings
from backstory.home.bank import OnProgress
from backstory.home.operations import Bank
from backstory.local.config import choose_bank
from backstory.local.files import names_in
from backstory.local.layout import DEFAULT_BANK, GLOBAL, find_home, name_of_folder
from backstory.local.projects import Projects
from backstory.local.repository import Checkout, working_checkout
from backstory.store.folder.aliases import AliasFile

if TYPE_CHECKING:
    from backstory.core.results import ImportResult
    from backstory.store.postgres import Database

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
        """The named bank, or else the usual one."""
        if name is None:
            name = self.usual_bank(project, checkout)
        return Bank(self.path, name, self.settings, self.projects(name), self.database)

    def usual_bank(self, project: str | None = None, checkout: Checkout | None = None) -> str:
        """The name that the environment and the config choose."""
        usual, mapped = self.settings.bank, self.settings.banks
        if mapped and project and not checkout:  # the config may know it by its folder
            folders = self.projects(None).table.aliases().get(project, {}).get("folders", [])
            checkout = Checkout(next(filter(os.path.isdir, folders), ""))
        return choose_bank(usual, mapped, project or GLOBAL, checkout or Checkout())

    def projects(self, bank: str | None) -> Projects:
        """In a database each bank has its own aliases, and the usual bank's choose the bank."""
        if self.database is None:
            return Projects(AliasFile(self.path), run_git=self._run_git)
        from backstory.store.postgres import PostgresAliases

        if bank is None:
            bank = choose_bank(self.settings.bank, {}, GLOBAL, Checkout())
        table = PostgresAliases(self.database, check_name("bank", bank))
        return Projects(table, run_git=self._run_git)

    def identify(self, bank: str | None, checkout: Checkout, *, create: bool) -> tuple[Bank, str]:
        """A checkout's bank, and its project's name there."""
        name = self.projects(bank).identify(checkout, create=create)
        chosen = self.bank(bank, name, checkout)
        if self.database and bank is None and self.settings.banks:
            name = self.projects(chosen.name).identify(checkout, create=create)
        return chosen, name

    def banks(self) -> list[Bank]:
        if self.database:
            others = [name for name in self.database.banks() if name != DEFAULT_BANK]
        else:
            folders = names_in(os.path.join(self.path, "banks"))
            others = [name_of_folder(name) for name in folders if name[0] != "."]
        return [self.bank(name) for name in (DEFAULT_BANK, *others)]

    def locate(
        self, *, bank: str | None = None, project: str | None = None, create: bool = False
    ) -> Place:
        """The working folder's place, or the named project's. A write passes `create`."""
        if project is not None:
            return Place(self.bank(bank, project), check_name("project", project), None)
        checkout = working_checkout()
        chosen, found = self.identify(bank, checkout, create=create)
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
        from backstory.retain.imports import Import

        return Import(self, bank, project, fallback, on_progress).run(paths, embed=embed)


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
            f"PostgreSQL needs the extra `server` ({error}). "
            "In backstory's repository, run `pip install '.[server]'`, or the same with pipx."
        ) from None
    return connect(home)
