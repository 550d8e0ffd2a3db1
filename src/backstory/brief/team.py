"""The team's shared files, as lines for a brief and as observations to be reminded of."""

from __future__ import annotations

from backstory.brief.reminders import SPECIFIC, Observations, folded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from backstory.brief.reminders import Line
    from backstory.local.team import Shared

_CHARS = 500
_ORDER = {"rule": 0, "note": 1, "fact": 2}


def team_lines(shared: Sequence[Shared]) -> list[Line]:
    """What has no trigger goes first among its kind, since only a brief can give it."""
    ranked = sorted(shared, key=lambda each: (_ORDER.get(each.kind, 3), bool(each.triggers)))
    return list(map(_line, ranked))


def _line(shared: Shared) -> Line:
    from backstory.core.strings import one_line, unframed  # slow to import

    said = unframed(one_line(shared.text, _CHARS)).replace('"', "'")
    text = f'- The team: "{said}" [{shared.path}]'
    return {"text": text, "ids": [shared.path], "files": shared.files}


def without_repeats(team: Sequence[Line], own: Sequence[str]) -> list[Line]:
    """Whoever shared a thing has it already, as their own."""
    known = "\n".join(own).replace('"', "'")
    return [x for x in team if x["text"].split('"')[1].rstrip("…")[:200] not in known]


class TeamObservations(Observations):
    """Read from the working tree for each call, so that they follow it."""

    def __init__(self, shared: Sequence[Shared], own: Sequence[Observations]) -> None:
        self._shared = [each for each in shared if not any(o.holds(each.text) for o in own)]

    def triggered(self, text: str) -> list[tuple[float, Line, str]]:
        """No trigger of theirs is worth more than a specific one of the person's."""
        found = super().triggered(text)
        return [(min(worth, SPECIFIC), line, trigger) for worth, line, trigger in found]

    def triggers(self) -> dict[str, str]:
        return _index([list(map(folded, each.triggers)) for each in self._shared])

    def terms(self) -> dict[str, str]:
        from backstory.text.terms import STOP_TERMS, terms  # slow to import

        return _index([[t for t in terms(s.text) if t not in STOP_TERMS] for s in self._shared])

    def rules(self) -> list[Line]:
        return [_line(each) for each in self._shared if each.kind == "rule"]

    def outdated(self) -> set[str]:
        return set()

    def line(self, number: int) -> Line:
        return _line(self._shared[number])


def _index(keys: list[list[str]]) -> dict[str, str]:
    index: dict[str, str] = {}
    for number, each in enumerate(keys):
        for key in filter(str.isprintable, set(each) - {""}):
            index[key] = f"{index.get(key, '')} {number}"
    return index
