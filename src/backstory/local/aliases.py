"""Look a checkout up in the table of projects and their aliases, which the writer keeps."""

import os

from backstory.local.files import read_json
from backstory.local.layout import GLOBAL, HOME_FOLDER, kept
from backstory.local.repository import Checkout

# A project's name -> "folders", "birthmarks", "remotes" or "roots" -> its aliases of that kind
Aliases = dict[str, dict[str, list[str]]]

ALIASES_FILE = "projects.json"
_NAME_CHARS = 48  # at four bytes each, still a name that commands accept


def read_aliases(home: str) -> Aliases:
    return read_json(kept(home, ALIASES_FILE))


def owner(aliases: Aliases, kind: str, alias: str) -> str | None:
    return next((name for name, known in aliases.items() if alias in known.get(kind, ())), None)


def recognise(aliases: Aliases, checkout: Checkout) -> str | None:
    """The project that this surely is. Doubtful cases need git, so the writer decides them."""
    if not checkout.main:
        return HOME_FOLDER
    return (
        owner(aliases, "birthmarks", checkout.fingerprint)
        or owner(aliases, "remotes", checkout.remote)
        or owner(aliases, "folders", checkout.remote)  # a clone of a folder on this machine
        or (None if checkout.fingerprint else owner(aliases, "folders", checkout.main))
    )


def suspect(aliases: Aliases, checkout: Checkout) -> str | None:
    """The project that an unrecognised repository may be: restored, or moved to another disk."""
    name = os.path.basename(checkout.main)
    moved = (
        project
        for project, known in aliases.items()
        for folder in known.get("folders", ())
        if checkout.fingerprint and os.path.basename(folder) == name and not os.path.isdir(folder)
    )
    return owner(aliases, "folders", checkout.main) or next(moved, None)


def free_name(aliases: Aliases, checkout: Checkout) -> str:
    """A new project's name: its folder's, after as many parent folders as make it unique."""
    path = "".join(char if char.isprintable() else " " for char in checkout.main)
    parts = [part.strip() for part in path.replace("\\", "/").split("/") if part.strip(".: ")]
    names = ["-".join(parts[-n:])[-_NAME_CHARS:] for n in range(1, min(len(parts), 3) + 1)]
    names += [f"{(names or ['project'])[0]}-{number}" for number in range(2, len(aliases) + 3)]
    taken = {GLOBAL, HOME_FOLDER, *(name.lower() for name in aliases)}
    return next(name for name in names if name.lower() not in taken)
