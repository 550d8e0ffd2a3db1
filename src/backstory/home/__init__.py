"""A home: its settings, its banks, and the one choice of the bank and project that a call means."""

import copy
import os
from typing import Any, Self

from msgspec import Struct
from msgspec.structs import replace

from backstory.core.caller import Caller
from backstory.core.errors import InvalidInput
from backstory.core.filters import check_name
from backstory.core.settings import load_settings
from backstory.home.bank import Bank
from backstory.local.config import choose_bank
from backstory.local.layout import DEFAULT_BANK, GLOBAL, HOME_FOLDER, find_home
from backstory.local.matching import mapped_bank
from backstory.local.projects import Projects
from backstory.local.repository import Checkout
from backstory.store.backend import open_backend


class Place(Struct, frozen=True):
    """Where a call reads and writes."""

    bank: Bank
    project: str | None = None  # None for all of them, or where the call names a scope
    branch: str | None = None


class Home:
    """Every operation takes one first. It carries the caller, so the rules hold for all alike."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        run_git: bool = True,
        **settings: Any,
    ) -> None:
        """With a database's URL, settings, templates and the model stay in the usual folder."""
        given = os.fspath(path or "") or os.environ.get("BACKSTORY_HOME", "")
        self.backend = open_backend(given)
        self.path = find_home(given)
        self.settings = load_settings(self.path, settings)
        self.caller = Caller()
        self._run_git = run_git

    def for_caller(self, **facts: Any) -> Self:
        """The same home, for a caller of whom this much more is known."""
        home = copy.copy(self)
        home.caller = replace(self.caller, **facts)
        return home

    def locate(
        self,
        bank_id: str | None = None,
        project: str | None = None,
        scope: str | None = None,
        *,
        create: bool = False,
    ) -> Place:
        """What a call's arguments mean for this caller. A write passes `create`.

        The bank is the named one, or the named project's, or the working folder's. An agent keeps
        to its own whatever it names. The project is the named one, or else the usual one.
        """
        caller, bank_id = self.caller, bound_bank(self.caller.bank, bank_id)
        named = project
        if project is not None:
            check_name("project", project)
        elif scope and scope.startswith("project:"):
            named = scope.removeprefix("project:")
        usual, branch = caller.project, None
        if named not in (None, GLOBAL) and not caller.is_agent:
            bank = self.bank_of(bank_id, named)
        elif caller.checkout is None:
            bank = self.bank_of(bank_id, usual)
        else:
            bank, usual = self.identify(bank_id, caller.checkout, create=create and not named)
            branch = caller.checkout.branch or None
            if usual == HOME_FOLDER and not caller.is_agent:
                usual = None  # in the home folder, a person reads every project
        return Place(bank, project) if project or scope else Place(bank, usual, branch)

    def confined_to(self) -> str | None:
        """The one project that the caller may read, beside `global`. None if it may read all."""
        is_free = not self.caller.is_agent or self.settings.agents_read_all_projects
        return None if is_free else self.locate().project

    def bank(self, bank_id: str | None = None) -> Bank:
        """For a call that names no project."""
        return self.locate(bank_id).bank

    def banks(self) -> list[Bank]:
        return [self.bank(name) for name in dict.fromkeys([DEFAULT_BANK, *self.backend.banks()])]

    def bank_of(
        self, bank_id: str | None, project: str | None, checkout: Checkout | None = None
    ) -> Bank:
        """The named bank, or else the one that the environment and the config give a project."""
        name = bound_bank(self.caller.bank, bank_id)
        if name is None:
            mapped = None
            if banks := self.settings.banks:
                aliases = self.projects(None).table.aliases() if project else {}
                place = (aliases, project or GLOBAL, checkout or Checkout())
                mapped = mapped_bank(self.path, banks, *place)
            name = choose_bank(self.settings.bank, mapped)
        projects = self.projects(name)
        return Bank(self.path, name, self.settings, projects, self.backend, self.caller)

    def identify(
        self, bank_id: str | None, checkout: Checkout, *, create: bool
    ) -> tuple[Bank, str]:
        """A checkout's bank, and its project's name there."""
        project = self.projects(bank_id).identify(checkout, create=create)
        bank = self.bank_of(bank_id, project, checkout)
        if bank_id is None and self.settings.banks and not self.backend.shares_aliases:
            project = bank.projects.identify(checkout, create=create)
        return bank, project

    def projects(self, bank_id: str | None) -> Projects:
        """Where each bank has its own aliases, the usual bank's choose the bank."""
        if bank_id is None:
            bank_id = choose_bank(self.settings.bank)
        return Projects(self.backend.aliases(check_name("bank", bank_id)), run_git=self._run_git)


def bound_bank(bound: str | None, given: str | None) -> str | None:
    """The bank that a call names, if its caller is bound to no other."""
    if bound is not None and given not in (None, bound):
        raise InvalidInput(f"This memory is bound to the bank {bound!r}, not {given!r}.")
    return bound or given
