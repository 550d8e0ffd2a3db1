"""Name the project that a checkout belongs to, and keep the aliases by which it is known."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager
from datetime import datetime, timedelta
from functools import cached_property
from typing import Protocol

from backstory.local.aliases import Aliases, free_name, owner, recognise, repositories
from backstory.local.files import decode_output
from backstory.local.layout import HOME_FOLDER
from backstory.local.repository import Checkout, read_checkout

_GIT_SECONDS = 10


class AliasTable(Protocol):
    """The projects' aliases. A folder's banks share one table, and a database's have one each."""

    def aliases(self) -> Aliases: ...

    def changing_aliases(self) -> AbstractContextManager[Aliases]:
        """The table, held against other writers, and stored as the block leaves it."""


class Projects:
    """Without `run_git` it starts no process, and so does without commits."""

    def __init__(self, table: AliasTable, *, run_git: bool) -> None:
        self.table, self._run_git = table, run_git

    def identify(self, checkout: Checkout, *, create: bool) -> str:
        """The project's name. Without `create`, the name that a new one would get."""
        history = _History(checkout, run_git=self._run_git)
        aliases = self.table.aliases()
        name = _find(aliases, checkout, history)
        if name is None and not create:
            return free_name(aliases, checkout)
        if name == HOME_FOLDER or (name and not _learn(aliases, name, checkout, history, create)):
            return name

        with self.table.changing_aliases() as aliases:
            name = _find(aliases, checkout, history) or free_name(aliases, checkout)
            _learn(aliases, name, checkout, history, create)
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


class _History:
    """A repository's commits, as far as they tell it from others."""

    def __init__(self, checkout: Checkout, *, run_git: bool) -> None:
        self._checkout, self.is_readable = checkout, run_git and bool(checkout.fingerprint)

    @cached_property
    def root(self) -> str:
        return self._ask("rev-list", "--max-parents=0", "--first-parent", "HEAD")

    @cached_property
    def own(self) -> list[str]:
        """Those that were made in it, and did not come with a template. The latest is first."""
        options = ("--grep-reflog=^commit", "--date=unix", "--format=%H %gd", "--no-show-signature")
        lines = self._ask("log", "--walk-reflogs", *options).splitlines()
        made = _birth(self._checkout.fingerprint) // 10**9
        return [line.split()[0] for line in lines if int(line.rpartition("{")[2][:-1]) >= made]

    def holds(self, commit: str) -> bool:
        return commit.isalnum() and self._ask("cat-file", "-t", commit) == "commit"

    def _ask(self, *arguments: str) -> str:
        return _git(self._checkout.main, _GIT_SECONDS, *arguments) if self.is_readable else ""


def _find(aliases: Aliases, checkout: Checkout, history: _History) -> str | None:
    if name := recognise(aliases, checkout):
        return name
    if not checkout.fingerprint:
        return None if os.path.isdir(checkout.main) else _repository_above(aliases, checkout.main)
    if owner(aliases, "birthmarks", checkout.fingerprint):  # it has left that project
        return None
    found = (name for name, known in aliases.items() if _continues(known, checkout, history))
    return next(found, None)


def _continues(known: dict[str, list[str]], checkout: Checkout, history: _History) -> bool:
    """Whether a new repository is the project's own: restored, or moved to another disk.

    A root commit proves nothing, since all that are made from one template share it.
    """
    if known.get("remotes") and checkout.remote:  # they differ, or it would have been recognised
        return False
    folders, is_in_place = known.get("folders", []), checkout.main in known.get("folders", ())
    if not known.get("birthmarks"):
        if folders:  # a plain folder that has become a repository
            return is_in_place
        return any(map(history.holds, known.get("firsts", ())))  # another machine's project
    has_name = os.path.basename(checkout.main) in map(os.path.basename, folders)
    if not is_in_place and (not has_name or repositories(known)):
        return False
    is_as_old = any(_born_together(old, checkout.fingerprint) for old in known["birthmarks"])
    if known.get("latest") and history.is_readable:  # a backup may lack the latest commit
        return history.holds(known["latest"][-1]) or (is_in_place and is_as_old)
    return is_as_old


def _birth(fingerprint: str) -> int:
    """When git made the repository, in nanoseconds. Moving or restoring it keeps that."""
    inode, _, time = fingerprint.partition("-")
    return int(time) if inode.isdecimal() and time.isdecimal() else 0


def _born_together(old: str, new: str) -> bool:
    """An archive may keep only whole seconds."""
    return _birth(new) != 0 and _birth(new) in (_birth(old), _birth(old) // 10**9 * 10**9)


def _repository_above(aliases: Aliases, folder: str) -> str | None:
    """For a subfolder of a repository or a worktree that no longer exists."""
    for name, known in aliases.items():
        tops = tuple(os.path.join(top, "") for top in known.get("folders", ()))
        if known.get("birthmarks") and folder.startswith(tops):
            return name
    return None


def _learn(
    aliases: Aliases, name: str, checkout: Checkout, history: _History, is_write: bool
) -> bool:
    """Add what is new in the checkout to the project's aliases; say whether there was any."""
    is_taken = name in aliases and owner(aliases, "remotes", checkout.remote)
    known, own = aliases.setdefault(name, {}), history.own if is_write else []
    inside = checkout.folder.startswith(os.path.join(checkout.main, ""))
    has_dropped = _drop_removed_remotes(known, checkout)
    origin = (
        checkout.fingerprint and checkout.remote and f"{checkout.fingerprint} {checkout.remote}"
    )
    found = [
        ("folders", checkout.main),
        ("folders", "" if inside else checkout.folder),
        ("birthmarks", checkout.fingerprint),
        ("remotes", "" if is_taken else checkout.remote),
        ("origins", origin),
        ("roots", "" if known.get("roots") else history.root),
        ("firsts", own[-1] if own and not known.get("firsts") else ""),
        ("latest", own[0] if own else ""),
    ]
    new = [pair for pair in dict.fromkeys(found) if pair[1] not in ("", *known.get(pair[0], ()))]
    for kind, alias in new:
        if kind in ("folders", "birthmarks", "remotes") and (former := owner(aliases, kind, alias)):
            aliases[former][kind].remove(alias)
        known[kind] = [alias] if kind == "latest" else [*known.get(kind, ()), alias]
    return bool(new) or has_dropped


def _drop_removed_remotes(known: dict[str, list[str]], checkout: Checkout) -> bool:
    """A clone of a template is often cut off from it, and must not be known by it any more."""
    own = f"{checkout.fingerprint} "
    removed = {each for each in known.get("origins", ()) if each.startswith(own)}
    if checkout.remote or not removed:
        return False
    known["origins"] = [each for each in known["origins"] if each not in removed]
    unused = {each.removeprefix(own) for each in removed}
    unused -= {each.partition(" ")[2] for each in known["origins"]}
    known["remotes"] = [remote for remote in known.get("remotes", ()) if remote not in unused]
    return True


def _is_repository(folder: str) -> bool:
    return os.path.isdir(folder) and bool(read_checkout(folder).fingerprint)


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
