"""What the rest of backstory asks of a back end. It speaks of no paths, locks or SQL."""

from __future__ import annotations

import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import cache
from typing import TYPE_CHECKING, Protocol

from backstory.local.aliases import Aliases, free_name, owner, recognise
from backstory.local.files import decode_output
from backstory.local.layout import HOME_FOLDER
from backstory.local.repository import Checkout, read_checkout

if TYPE_CHECKING:
    from backstory.local.aliases import Aliases


_GIT_SECONDS = 10


class AliasTable(Protocol):
    """The projects' aliases. A folder's banks share one table, and a database's have one each."""

    def aliases(self) -> Aliases: ...

    def changing_aliases(self) -> AbstractContextManager[Aliases]:
        """The table, held against other writers, and stored as the block leaves it."""


class Projects:
    """Without `run_git` it starts no process, and so does without root commits."""

    def __init__(self, table: AliasTable, *, run_git: bool) -> None:
        self.table, self._run_git = table, run_git

    def identify(self, checkout: Checkout, *, create: bool) -> str:
        """The project's name. Without `create`, the name that a new one would get."""
        root = cache(lambda: _root_commit(checkout) if self._run_git else "")
        aliases = self.table.aliases()
        name = _find(aliases, checkout, root)
        if name is None and not create:
            return free_name(aliases, checkout)
        if name == HOME_FOLDER or (name and not _learn(aliases, name, checkout, root)):
            return name

        with self.table.changing_aliases() as aliases:
            name = _find(aliases, checkout, root) or free_name(aliases, checkout)
            _learn(aliases, name, checkout, root)
        return name

    def folders(self, project: str) -> list[str]:
        """The project's checkouts that are still there."""
        known = self.table.aliases().get(project, {})
        return list(filter(_is_repository, known.get("folders", ())))

    def removals(self, folder: str, since: datetime) -> dict[str, str]:
        """The files that commits have removed since then, each with its new path or with ""."""
        if not self._run_git:
            return {}
        options = ("--diff-filter=DR", "-M", "--name-status", "--format=", "--reverse")
        after = f"--since={since - timedelta(days=1):%Y-%m-%d}"
        listing = _git(folder, 1, "-c", "core.quotepath=off", "log", after, *options)
        rows = [line.split("\t") for line in listing.split("\n") if "\t" in line]
        return {row[1]: "".join(row[2:]) for row in rows}


def _find(aliases: Aliases, checkout: Checkout, root: Callable[[], str]) -> str | None:
    if name := recognise(aliases, checkout):
        return name
    if not checkout.fingerprint:
        return None if os.path.isdir(checkout.main) else _repository_above(aliases, checkout.main)
    if name := owner(aliases, "folders", checkout.main):
        # The folder is known, but the repository in it is not: was it restored, or replaced?
        roots, remotes = aliases[name].get("roots"), aliases[name].get("remotes")
        if (root() in roots) if roots and root() else not (remotes and checkout.remote):
            return name
    # Forks and templates share a root commit, so it counts only when the other folder is gone.
    for name, known in aliases.items():
        if "folders" not in known and known.get("remotes") and checkout.remote:
            continue  # another machine's, so its folder is not gone, only elsewhere
        others = set(known.get("folders", ())) - {checkout.main}
        if known.get("roots") and not any(map(_is_repository, others)) and root() in known["roots"]:
            return name
    return None


def _repository_above(aliases: Aliases, folder: str) -> str | None:
    """For a subfolder of a repository or a worktree that no longer exists."""
    for name, known in aliases.items():
        tops = tuple(os.path.join(top, "") for top in known.get("folders", ()))
        if known.get("birthmarks") and folder.startswith(tops):
            return name
    return None


def _learn(aliases: Aliases, name: str, checkout: Checkout, root: Callable[[], str]) -> bool:
    """Add what is new in the checkout to the project's aliases; say whether there was any."""
    known = aliases.setdefault(name, {})
    inside = checkout.folder.startswith(os.path.join(checkout.main, ""))
    found = [
        ("folders", checkout.main),
        ("folders", "" if inside else checkout.folder),
        ("birthmarks", checkout.fingerprint),
        ("remotes", "" if owner(aliases, "remotes", checkout.remote) else checkout.remote),
        ("roots", "" if known.get("roots") else root()),
    ]
    new = [pair for pair in dict.fromkeys(found) if pair[1] not in ("", *known.get(pair[0], ()))]
    for kind, alias in new:
        if kind == "folders" and (former := owner(aliases, kind, alias)):
            aliases[former][kind].remove(alias)
        known.setdefault(kind, []).append(alias)
    return bool(new)


def _is_repository(folder: str) -> bool:
    return os.path.isdir(folder) and bool(read_checkout(folder).fingerprint)


def _root_commit(checkout: Checkout) -> str:
    if not checkout.fingerprint:
        return ""
    return _git(
        checkout.main, _GIT_SECONDS, "rev-list", "--max-parents=0", "--first-parent", "HEAD"
    )


def _git(folder: str, seconds: float, *arguments: str) -> str:
    import subprocess

    try:
        listing = subprocess.run(
            ["git", "-C", folder, *arguments],
            env={key: value for key, value in os.environ.items() if not key.startswith("GIT_")},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=seconds,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):  # no git, no commit yet, or the folder is gone
        return ""
    return decode_output(listing.stdout).strip()
