"""What the clients' settings say now, and what setup or uninstall would change in them."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from backstory.clients.table import CLIENTS
from backstory.core.errors import BackstoryError, InvalidInput, UnreadableFile
from backstory.local.layout import WIRING
from backstory.setup import receipt
from backstory.setup.entries import Entries, executable
from backstory.setup.receipt import Site

_ATTEMPTS = 5
_CACHES = {".cache", "Caches", "archive-v0"}  # where `uvx` and `pipx run` unpack a package


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One file that will be written, with a line for each kind of entry added or removed."""

    client: str
    path: Path
    summary: list[str]


class Plan:
    """The changes to make, the clients skipped and why, and what is left for the user to do."""

    def __init__(self, home: Path, edit: Callable[[Entries], None], *, removing: bool) -> None:
        self.changes: list[Change] = []
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._home, self._edit, self._removing = home, edit, removing
        self._sites: list[Site] = []

    @property
    def has_work(self) -> bool:
        """It may have no change to show, and still bring the receipt up to date."""
        return bool(self._sites)

    def apply(self) -> None:
        """Make the changes, to the files as they are now.

        Raises BackstoryError for the clients that failed, once the others are done.
        """
        failures = []
        for site in self._sites:
            try:
                # A running client may rewrite its settings at any moment.
                if not any(self._write(site) for _ in range(_ATTEMPTS)):
                    failures.append(_failure(site, "its settings keep changing. Close it"))
            except UnreadableFile as error:
                failures.append(_failure(site, str(error)))
            except OSError as error:
                failures.append(_failure(site, f"{error}. Make sure that it can be written"))
        if failures:
            raise BackstoryError("\n".join(failures))

    def _draft(self, site: Site) -> Entries:
        recorded = receipt.read_receipt(self._home).get(site.hooks_file, site)
        entries = Entries(replace(site, made_folders=recorded.made_folders, found=recorded.found))
        self._edit(entries)
        for file in entries.changed:
            file.check_writable()
        return entries

    def _include(self, site: Site) -> Entries | None:
        try:
            entries = self._draft(site)
        except UnreadableFile as error:
            self.problems.append(f"{_failure(site, str(error))} Its settings are untouched.")
            return None
        recorded = receipt.read_receipt(self._home).get(site.hooks_file, site)
        if entries.changed or recorded.wiring < site.wiring:
            self._sites.append(site)
        for file in entries.changed:
            self.changes.append(Change(client=site.client, path=file.path, summary=file.summary))
        return entries

    def _write(self, site: Site) -> bool:
        entries = self._draft(site)
        # The receipt is there for as long as any entry is, wherever a run is cut short.
        if not self._removing:
            receipt.remember(self._home, entries.site)
        if not all(file.save() for file in entries.changed):
            return False
        if self._removing:
            for folder in entries.site.made_folders:
                with suppress(OSError):  # the client has put files there since
                    Path(folder).rmdir()
            receipt.discard(self._home, site)
        return True


def installed_clients() -> list[str]:
    """The clients that have a folder, a command on PATH, or sessions elsewhere, as in an editor."""
    return [
        name
        for name, client in CLIENTS.items()
        if client.folder().is_dir() or shutil.which(client.command) or client.transcripts()
    ]


def named_home(home: Path) -> Path | None:
    """None for the default store, which a client's settings need not name."""
    return None if home.resolve() == (Path.home() / ".backstory").resolve() else home.absolute()


def plan_setup(clients: Sequence[str], home: Path) -> Plan:
    """Plan to wire `clients` to the store at `home`. Raises InvalidInput for an unknown name."""
    for name in clients:
        if name not in CLIENTS:
            raise InvalidInput(f"Unknown client {name!r}. Choose from {', '.join(CLIENTS)}.")
    home = home.expanduser().absolute()
    named = named_home(home)
    plan = Plan(home, lambda entries: entries.add(named), removing=False)
    for name in dict.fromkeys(clients):
        site = site_of(name)
        if entries := plan._include(site):
            if entries.client.note:
                plan.notes.append(entries.client.note)
            if file := entries.hooks_off_in:
                plan.notes.append(
                    f"{file} turns all hooks off. {CLIENTS[name].title} sessions "
                    "are not captured until you turn them on."
                )
    if plan.changes and _CACHES.intersection((hook := executable("backstory-hook")).parts):
        plan.notes.append(
            f"{hook} is in a cache, and the hooks stop working when that is cleared. "
            "Install backstory with `uv tool install` or `pipx install`, then run setup again."
        )
    return plan


def plan_uninstall(home: Path) -> Plan:
    """Plan to take our entries out of every client. The memories stay."""
    home = home.expanduser().absolute()
    plan = Plan(home, Entries.remove, removing=True)
    sites = {site.hooks_file: site for site in map(site_of, CLIENTS)} | receipt.read_receipt(home)
    for site in sites.values():
        if site.client in CLIENTS:  # a later version may have written the receipt
            plan._include(site)
    return plan


def site_of(name: str) -> Site:
    client = CLIENTS[name]
    folder = client.folder().absolute()
    return Site(
        name, str(folder / client.hooks.file), str(client.server.file(folder)), wiring=WIRING
    )


def _failure(site: Site, cause_and_cure: str) -> str:
    return f"Skipped {CLIENTS[site.client].title}: {cause_and_cure}, then run this again."


@dataclass(frozen=True, slots=True, kw_only=True)
class Wired:
    """Our entries in one client. `plan_setup` with its name mends whatever is amiss."""

    client: str
    hooks_file: Path
    hooks: dict[str, list[str]]  # by event: the program that the client runs, and its arguments
    hooks_off_in: Path | None  # the file that turns all hooks off
    server: list[str]  # likewise; empty if there is none


def wired(client: str) -> Wired:
    """Raises UnreadableFile."""
    entries = Entries(site_of(client))
    return Wired(
        client=client,
        hooks_file=Path(entries.site.hooks_file),
        hooks=entries.hooks.commands,
        hooks_off_in=entries.hooks_off_in,
        server=entries.server.command,
    )
