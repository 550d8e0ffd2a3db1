"""Look a checkout up in the table of projects and their aliases, which the writer keeps."""

import os

from backstory.local.files import read_json
from backstory.local.layout import GLOBAL, HOME_FOLDER, kept
from backstory.local.repository import Checkout, is_copy, read_checkout, superproject

# A project's name -> a kind -> its aliases of that kind, oldest first. The kinds are "folders",
# "birthmarks" (fingerprints), "remotes", "origins" (a fingerprint and a remote that it has had),
# and three of commits: "roots", and the "firsts" and the "latest" made in the project itself.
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
    name = owner(aliases, "birthmarks", checkout.fingerprint)
    if name and not _has_left(aliases[name], checkout):
        return name
    name = owner(aliases, "remotes", checkout.remote)
    if name and (not checkout.fingerprint or _still_uses(aliases[name], checkout.remote)):
        return name
    if name := owner(aliases, "folders", checkout.remote):  # a clone of a folder on this machine
        return name
    return None if checkout.fingerprint else owner(aliases, "folders", checkout.main)


def wider_projects(aliases: Aliases, project: str, checkout: Checkout) -> list[str]:
    """Those whose notes and rules hold here too: a submodule's superproject, and `global`."""
    above = superproject(checkout)
    names = dict.fromkeys([recognise(aliases, above) if above else None, GLOBAL])
    return [name for name in names if name and name != project]


def repositories(known: dict[str, list[str]]) -> list[Checkout]:
    """A project's checkouts that are still there."""
    found = (read_checkout(at) for at in known.get("folders", ()) if os.path.isdir(at))
    return [each for each in found if each.fingerprint in known.get("birthmarks", ())]


def _has_left(known: dict[str, list[str]], checkout: Checkout) -> bool:
    """A second clone that gets a remote of its own is a fork, or was made from a template."""
    remotes, path = known.get("remotes", []), checkout.remote.partition("/")[2]
    if any(path == remote.partition("/")[2] for remote in remotes):  # on whichever host
        return False
    if remotes and checkout.remote and checkout.main not in known.get("folders", ()):
        return is_copy(checkout)  # it may have been given the inode of one that was deleted
    earlier = known["birthmarks"][: known["birthmarks"].index(checkout.fingerprint)]
    return bool(earlier) and any(each.fingerprint in earlier for each in repositories(known))


def _still_uses(known: dict[str, list[str]], remote: str) -> bool:
    """A remote that a project has left may be a template, from which others are cloned too."""
    if present := [each.remote for each in repositories(known)]:
        return remote in present
    return "birthmarks" not in known or remote == known["remotes"][-1]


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
