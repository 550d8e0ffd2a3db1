"""Tell which of another store's projects are ours, whatever each store calls them.

No project is renamed, since the config may exclude it or choose its bank by its name.
"""

from collections.abc import Callable, Collection, Mapping
from itertools import count

from msgspec.structs import replace

from backstory.core.ids import digest
from backstory.core.sessions import Tombstone
from backstory.local.aliases import Aliases, owner
from backstory.local.layout import GLOBAL, HOME_FOLDER
from backstory.privacy.tombstones import is_for, salted

_Known = dict[str, list[str]]


def pair(
    theirs: Aliases, aliases: Aliases, held: Collection[str], before: Mapping[str, str]
) -> dict[str, str]:
    """Their name -> ours, one to one, for all of their projects and those that our bank `held`.

    What they know of a project is added to our `aliases`. Pairs made `before` stand.
    """
    ours = {name: aliases.get(name, {}) for name in {*aliases, *held, *before.values()}}
    names = {GLOBAL: GLOBAL, HOME_FOLDER: HOME_FOLDER}

    def join(is_same: Callable[[str, str], object]) -> None:
        for their in sorted(theirs.keys() - names.keys()):
            free = sorted(ours.keys() - names.values(), key=lambda our: (our != their, our))
            if our := next((our for our in free if is_same(their, our)), None):
                names[their] = our

    def share(kind: str, their: str, our: str) -> bool:
        return not set(theirs[their].get(kind, ())).isdisjoint(ours[our].get(kind, ()))

    def differ(kind: str, their: str, our: str) -> bool:
        """Each has one that the other lacks. What they share may then be a template's."""
        one, other = set(theirs[their].get(kind, ())), set(ours[our].get(kind, ()))
        return bool(one - other and other - one)

    def descend(their: str, our: str) -> bool:
        return _descends(theirs[their], ours[our], our) or _descends(
            ours[our], theirs[their], their
        )

    def may_be(their: str, our: str) -> bool:
        if differ("firsts", their, our) and not descend(their, our):
            return False
        return not (differ("remotes", their, our) or differ("roots", their, our))

    join(lambda *both: share("birthmarks", *both))
    join(lambda their, our: before.get(their) == our)
    join(lambda *both: share("remotes", *both) and not differ("remotes", *both))
    join(lambda *both: share("roots", *both) and descend(*both) and may_be(*both))
    join(lambda their, our: _places(theirs[their]) & _places(ours[our]) and may_be(their, our))
    join(lambda their, our: their == our and may_be(their, our))
    for their in sorted(theirs.keys() - names.keys(), key=lambda name: (name in ours, name)):
        names[their] = _free(their, {*ours, *names.values()})
    for our in sorted(set(held) - set(names.values()), key=lambda name: (name in names, name)):
        names[_free(our, names)] = our
    for their in theirs.keys() - {GLOBAL, HOME_FOLDER}:
        _learn(aliases, names[their], theirs[their])
    return names


def _descends(clone: _Known, source: _Known, name: str) -> bool:
    """Whether it has a commit that was made in the other, or a remote of the other's name."""
    commits = {*clone.get("roots", ()), *clone.get("firsts", ())}
    is_named = any(remote.endswith(f"/{name.lower()}") for remote in clone.get("remotes", ()))
    return is_named or not commits.isdisjoint(source.get("firsts", ()))


def shareable(*sides: _Known) -> _Known:
    """What of one project's aliases means something on another machine, and tells no path."""
    kinds = ("remotes", "roots", "firsts")
    found = {kind: {a for side in sides for a in side.get(kind, ())} for kind in kinds}
    found["places"] = {p for side in sides if not side.get("birthmarks") for p in _places(side)}
    return {kind: sorted(aliases) for kind, aliases in found.items() if aliases}


def _places(known: _Known) -> set[str]:
    """Digests of its folders. A folder that is no repository has nothing else to be known by."""
    return {*known.get("places", ()), *map(digest, known.get("folders", ()))}


def translated(tombstone: Tombstone, names: Mapping[str, str]) -> Tombstone | None:
    """That of a project, for the project's other name. None if it has no other."""
    if tombstone.kind != "project":
        return tombstone
    name = next((names[name] for name in names if is_for(tombstone, name)), None)
    return replace(tombstone, digest=salted(tombstone.id, name)) if name else None


def _free(name: str, taken: Collection[str]) -> str:
    numbered = (f"{name[:48]}-{number}" for number in count(2))
    return next(n for n in numbered if n not in taken) if name in taken else name


def _learn(aliases: Aliases, name: str, known: _Known) -> None:
    for kind in sorted(known.keys() - {"places", "origins", "latest"}):
        for alias in known[kind]:
            is_new = alias not in aliases.get(name, {}).get(kind, ())
            if (
                alias
                and is_new
                and (kind in ("roots", "firsts") or not owner(aliases, kind, alias))
            ):
                aliases.setdefault(name, {}).setdefault(kind, []).append(alias)
