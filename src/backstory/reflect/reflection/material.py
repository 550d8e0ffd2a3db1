"""The input set as lines for a model to read, and ways to make them fit."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from backstory.core.records import Record
from backstory.core.sessions import Turn
from backstory.core.strings import one_line, unframed
from backstory.reflect.reflection import evidence
from backstory.reflect.reflection.episodes import Episode
from backstory.reflect.reflection.inputs import InputSet
from backstory.reflect.reflection.template import Template
from backstory.text.passages import cut

_WHOLE = 1_000_000
_DETAILS = (_WHOLE, 2400, 1200, 600, 300, 150)  # the characters kept of each message or gist
_TURN = re.compile(r"\[t(\d+)\]")


@dataclass(frozen=True, slots=True)
class Item:
    """One line, so that no memory can pass for the start of another."""

    text: str
    ids: Sequence[str] = ()  # the memories that it shows
    by_person: bool = False

    @property
    def size(self) -> int:
        return len(self.text) + 1


def size(items: Sequence[Item]) -> int:
    return sum(item.size for item in items)


def subject(inputs: InputSet, fits: Callable[[list[Item]], bool]) -> tuple[list[Item], bool]:
    """A session's turns or a period's gists, and whether they had to be abridged.

    Detail goes first, and then lines evenly, so that the end is kept as well as the beginning.
    """
    for detail in _DETAILS:
        items = [item for e in inputs.episodes for item in _episode(e, inputs.single, detail)]
        if fits(items):
            return items, detail != _WHOLE
    return thinned(items, fits), True


def thinned(items: Sequence[Item], fits: Callable[[list[Item]], bool]) -> list[Item]:
    """An even sample that keeps both ends, with two lines of the person's to one of the rest."""
    own, rest = ([n for n, i in enumerate(items) if i.by_person == side] for side in (True, False))
    kept, owned, others = list(items), len(own), len(rest)
    while kept and not fits(kept):
        if others * 2 > owned:
            others = others * 9 // 10
        else:
            owned = owned * 9 // 10
        kept = [items[n] for n in sorted(_spread(own, owned) + _spread(rest, others))]
    return kept


def _spread(places: list[int], number: int) -> list[int]:
    return [places[n * (len(places) - 1) // max(number - 1, 1)] for n in range(number)]


def background(inputs: InputSet, template: Template, room: int) -> list[Item]:
    """What rules counted, the records that the session used, and the scope's other gists."""
    counted = [
        [
            Item(unframed(f"Found by rules, for {part.slug}: {evidence.line(f)[2:]}"), f.cited)
            for f in evidence.best(evidence.findings(inputs, part.kinds, part.heading), 6)
        ]
        for part in template.parts
        if part.kinds
    ]
    groups = [
        [item for r in inputs.opened for item in _record(r, "looked up in the session", 1500)],
        [item for r in inputs.briefed for item in _record(r, "in the session's brief", 600)],
        *counted,
        [item for e in inputs.earlier if e.gist for item in _record(e.gist, "earlier", 600)],
    ]
    # Each group in turn, so that a small room holds some of each.
    ranked = sorted((n, g) for g, group in enumerate(groups) for n in range(len(group)))
    kept = []
    for n, g in ranked:
        if groups[g][n].size <= room:
            room -= groups[g][n].size
            kept.append((g, n))
    return [groups[g][n] for g, n in sorted(kept)]


def batches(items: Sequence[Item], room: int) -> list[list[Item]]:
    found: list[list[Item]] = []
    left = 0
    for item in items:
        if item.size > left:
            found.append([])
            left = room
        found[-1].append(item)
        left -= item.size
    return found


def _episode(episode: Episode, single: bool, detail: int) -> Iterator[Item]:
    if not single and episode.gist:
        yield from _record(episode.gist, episode.branch or episode.project, detail)
    for turn in episode.turns if single else ():
        yield from _turn(episode.cite(turn), turn, detail)


def _turn(id: str, turn: Turn, detail: int) -> Iterator[Item]:
    who, text = one_line(turn.speaker or turn.role, 30), turn.text
    if call := turn.call:
        routine = call.outcome == "ok" and not call.artefacts
        if call.action == "memory" or (routine and detail < 2400):
            return
        who, text = (
            f"{one_line(call.name, 40)}, {call.outcome}",
            f"{one_line(text, 160)} {call.error}",
        )
    elif turn.via:
        who += f" ({turn.via})"
    # The person says less than the agent, and it matters more.
    for piece in _pieces(text, detail * (2 if turn.role == "user" else 1)):
        yield Item(unframed(f"[{id}] {who}: {piece}"), [id], turn.role == "user")


def _record(record: Record, about: str, detail: int) -> Iterator[Item]:
    head = f"[{record.id}] {record.type}, {record.latest_at:%Y-%m-%d}, {one_line(about, 60)}"
    for piece in _pieces(record.body, detail):
        turns = [f"{record.id}:t{number}" for number in _TURN.findall(piece)]
        piece = _TURN.sub(lambda match: f"[{record.id}:t{match[1]}]", piece)
        yield Item(unframed(f"{head}: {piece}"), [record.id, *turns])


def _pieces(text: str, detail: int) -> list[str]:
    return list(cut(one_line(text, detail))) or [""]
