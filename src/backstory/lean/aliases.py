"""Look a checkout up in the table of projects and their aliases, which the normalizer keeps."""

from backstory.lean.checkout import Checkout
from backstory.lean.files import read_json
from backstory.lean.layout import GLOBAL, local

# A project's name -> "folders", "birthmarks", "remotes" or "roots" -> its aliases of that kind
Aliases = dict[str, dict[str, list[str]]]

ALIASES_FILE = "projects.json"


def read_aliases(home: str) -> Aliases:
    return read_json(local(home, ALIASES_FILE))


def owner(aliases: Aliases, kind: str, alias: str) -> str | None:
    return next((name for name, known in aliases.items() if alias in known.get(kind, ())), None)


def recognise(aliases: Aliases, checkout: Checkout) -> str | None:
    """The project that this surely is. Doubtful cases need git, so the normalizer decides them."""
    if not checkout.main:
        return GLOBAL
    return (
        owner(aliases, "birthmarks", checkout.birthmark)
        or owner(aliases, "remotes", checkout.remote)
        or owner(aliases, "folders", checkout.remote)  # a clone of a folder on this machine
        or (None if checkout.birthmark else owner(aliases, "folders", checkout.main))
    )


def free_name(aliases: Aliases, checkout: Checkout) -> str:
    """A new project's name: its folder's, after as many parent folders as make it unique."""
    parts = [part for part in checkout.main.replace("\\", "/").split("/") if part.strip(".:")]
    names = ["-".join(parts[-count:])[-60:] for count in range(1, min(len(parts), 3) + 1)]
    names += [f"{(names or ['project'])[0]}-{number}" for number in range(2, len(aliases) + 3)]
    taken = {GLOBAL, *(name.lower() for name in aliases)}
    return next(name for name in names if name.lower() not in taken)
