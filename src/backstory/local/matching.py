"""Which entry of `exclude` or `[banks]` covers a checkout.

An entry is a project's name, a folder or a remote. Case never counts, since many disks ignore it.
"""

from __future__ import annotations

import os

from backstory.local.aliases import Aliases, recognise
from backstory.local.files import names_in, remove, write_file
from backstory.local.layout import GLOBAL, HOME_FOLDER, tag
from backstory.local.repository import Checkout, canonical_remote, read_checkout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator


class Entry:
    def __init__(self, text: str) -> None:
        """Raises ValueError for one that could match nothing, since it was meant to."""
        self.text, self.folder, self.is_pattern = text, "", not set("*?[").isdisjoint(text)
        spelled = text.strip().removeprefix("file://")
        if "$" in spelled or "%" in spelled:
            spelled = os.path.expandvars(spelled)
        spelled = os.path.expanduser(spelled)
        parts = spelled.replace("\\", "/").split("/")
        is_unexpanded = len(parts) > 1 and (
            parts[0].startswith(("~", "%")) or any(part.startswith("$") for part in parts)
        )
        if parts[0] in (".", "..") or (is_unexpanded and not os.path.exists(spelled)):
            raise ValueError(f'"{text}" names no folder; give its whole path')
        while len(parts) > 1 and not parts[-1].strip("*"):
            parts.pop()
        if os.path.isabs(spelled):
            self.folder = os.path.realpath("/".join(parts) + "/")
            parts = [self.folder]
        elif ":" in parts[0] and len(parts) > 1:
            parts = canonical_remote("/".join(parts)).split("/")
            parts = parts[1:] if len(parts) > 2 else parts  # ssh may know the host by another name
        self.key = _folded("/".join(parts)).rstrip("/")

    def is_name(self, project: str) -> bool:
        is_home = (self.text, project) == (GLOBAL, HOME_FOLDER)
        return is_home or _folded(project) in (self.key, _folded(self.text))

    def covers_folder(self, folder: str) -> bool:
        if not folder:
            return False
        if not self.folder:  # a name is not that of the user, nor of a folder above theirs
            folder = os.sep + folder.removeprefix(_user_folder())
        return self._is_in(f"{_folded(folder)}/")

    def covers_remote(self, remote: str) -> bool:
        if os.path.isabs(remote):
            return self.covers_folder(remote)
        path = remote if "/" in self.key else remote.rpartition("/")[2]
        return bool(remote) and not self.folder and self._is_in(f"/{path}/")

    def _is_in(self, path: str) -> bool:
        if path.startswith(f"{self.key}/") if self.folder else f"/{self.key}/" in path:
            return bool(self.key or self.folder)
        if not self.is_pattern:
            return False
        from fnmatch import fnmatchcase  # slow to import

        return fnmatchcase(path, f"{self.key}/*" if self.folder else f"*/{self.key}/*")

    def checkouts(self) -> Iterator[Checkout]:
        """Its own folder's or, where that is no repository, those of the folders in it."""
        if not self.folder:
            return
        if self.is_pattern:
            from glob import glob  # slow to import

            folders = glob(self.folder)
        else:
            folders = [self.folder]
        for folder in folders:
            if os.path.exists(os.path.join(folder, ".git")):
                yield read_checkout(folder)
                continue
            try:
                children = [os.path.join(folder, name) for name in names_in(folder)]
            except PermissionError:
                continue
            for child in children:
                if os.path.exists(os.path.join(child, ".git")):
                    yield read_checkout(child)
                elif os.path.islink(child):
                    yield Checkout(os.path.realpath(child))


def excluding_entry(
    home: str,
    exclude: Iterable[str],
    aliases: Aliases,
    project: str,
    checkout: Checkout,
    scan: bool = True,
) -> str | None:
    """A name covers its namesakes too: `backstory import` can make up for too much, later."""
    return _match(home, exclude, aliases, project, checkout, set(), scan)


def mapped_bank(
    home: str,
    banks: dict[str, str],
    aliases: Aliases,
    project: str,
    checkout: Checkout,
    scan: bool = True,
) -> str | None:
    others = {_folded(name) for name in aliases if name != project} if banks else set()
    entry = _match(home, banks, aliases, project, checkout, others, scan)
    return None if entry is None else banks[entry]


def _match(
    home: str,
    texts: Iterable[str],
    aliases: Aliases,
    project: str,
    checkout: Checkout,
    others: set[str],
    scan: bool,
) -> str | None:
    """The most specific entry for where it lies, or else one for another clone of it.

    Without `scan` it does not look into the entries' folders, and goes by what was found before.
    """
    entries = sorted(
        map(Entry, texts),
        key=lambda e: (e.text != project, -len(e.key), not checkout.folder.startswith(e.folder)),
    )
    if not entries:
        return None

    def covers(entry: Entry, at: Checkout) -> bool:
        if entry.key in others:  # it names that project, and no namesake
            return entry.covers_folder(os.path.dirname(at.main))
        folders = (at.folder, at.main)
        return any(map(entry.covers_folder, folders)) or entry.covers_remote(at.remote)

    seen = _Seen(home)
    named = [entry for entry in entries if entry.is_name(project)]
    for entry in named or entries:
        if named or covers(entry, checkout):
            seen.add(entry, checkout)
            return entry.text

    known, around = aliases.get(project, {}), list(_with_enclosing(checkout))
    for above in filter(None, (recognise(aliases, each) for each in around[1:])):
        if text := next((entry.text for entry in entries if entry.is_name(above)), None):
            return text
    relatives = around[1:] + [Checkout(at, at) for at in reversed(known.get("folders", []))]
    if not checkout.fingerprint:
        relatives += [Checkout(remote=remote) for remote in known.get("remotes", ())]
    for relative in relatives:
        for entry in entries:
            if covers(entry, relative):
                return entry.text
    for entry in entries:
        for inside in entry.checkouts() if scan else ():
            is_linked = os.path.join(checkout.folder, "").startswith(inside.folder + os.sep)
            if is_linked or any(_are_clones(inside, each) for each in around):
                seen.add(entry, inside)
                return entry.text
        if entry.key not in others and any(seen.has(entry, each) for each in around):
            return entry.text
    return None


class _Seen:
    """The repositories that an entry has covered, which it still does once they are renamed.

    An excluded one is in no table. Each is an empty file, whose name is made of checksums.
    """

    def __init__(self, home: str) -> None:
        self._folder = os.path.join(home, "matched")
        self._names = names_in(self._folder)

    def has(self, entry: Entry, checkout: Checkout) -> bool:
        return any(
            (checkout.fingerprint and fingerprint == tag(checkout.fingerprint))
            or (checkout.remote and remote == tag(checkout.remote))
            for key, _, rest in (name.partition("-") for name in self._names)
            if key == tag(entry.key)
            for fingerprint, _, remote in [rest.partition("-")]
        )

    def add(self, entry: Entry, checkout: Checkout) -> None:
        start = f"{tag(entry.key)}-{tag(checkout.fingerprint)}-"
        if not checkout.fingerprint or (name := start + tag(checkout.remote)) in self._names:
            return
        try:
            write_file(os.path.join(self._folder, name), b"")
            for former in self._names:  # its former remote may be a template's
                if former.startswith(start):
                    remove(os.path.join(self._folder, former))
        except OSError:  # a home that is read-only can still be read
            pass


def _with_enclosing(checkout: Checkout) -> Iterator[Checkout]:
    """It, and the repositories of which it is a submodule, or in whose folders it lies."""
    yield checkout
    while checkout.fingerprint:
        if (checkout := read_checkout(os.path.dirname(checkout.folder))).fingerprint:
            yield checkout


def _are_clones(one: Checkout, other: Checkout) -> bool:
    is_same = one.fingerprint and one.fingerprint == other.fingerprint
    return bool(is_same or (one.remote and one.remote in (other.remote, other.main)))


def _user_folder() -> str:
    return os.path.join(os.path.realpath(os.path.expanduser("~")), "")


def _folded(text: str) -> str:
    if not text.isascii():
        from unicodedata import normalize

        text = normalize("NFC", text)
    return text.replace("\\", "/").casefold()
