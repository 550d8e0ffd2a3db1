"""Choose what a model reads for a question, and set it out by session, in time order."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date
from itertools import islice
from typing import NamedTuple

from backstory.core.ids import Address
from backstory.core.results import MemoryHit
from backstory.core.sessions import Turn
from backstory.core.strings import count, one_line, shorten
from backstory.core.time import local
from backstory.llm.grounding import Entry
from backstory.llm.model import size
from backstory.reflect.answer.reading import REACH, ScopedReader, turn_hit
from backstory.text.exchanges import walk

_HEADER = "[session]"  # remembered text cannot begin a line with a bracket, and so cannot forge it
_HEADER_BYTES, _LABEL_BYTES = 90, 30
_WHOLE = 3  # the best hits, whose turns and replies are given at length
_LONG, _SHORT = 3500, 700  # characters
_SESSIONS = 8  # the best, in which all that the person said is worth having

# A hit is worth 1 / (its place + _FLAT). What stands near it has a share of that.
_FLAT = 10
_REPLY, _PROMPT, _NEXT_PROMPT, _ELSEWHERE = 0.3, 0.2, 0.15, 0.06
_SECOND_HAND = 0.4  # a tool call, a gist, and an agent's passage that is not among the best
_BEST = 12
_CROWD = 4  # so many better turns of its session halve a turn's worth
_FILLER = 0.03  # in score, beside the best hit's


class _Candidate(NamedTuple):
    worth: float
    hit: MemoryHit


def gather(
    reader: ScopedReader,
    hits: Sequence[MemoryHit],
    room: int,
    seen: Collection[tuple[str, str]] = (),
) -> list[MemoryHit]:
    """The hits and the turns around them that are worth most for their size, within `room` bytes.

    The items of a list or a count are scattered and match weakly, but are short: they get in where
    a long passage of the same rank does not. `seen` are the ids and texts to leave out.
    """
    found: dict[str, _Candidate] = {}
    for worth, hit in _candidates(reader, hits):
        old = found.get(hit.id, _Candidate(0, hit))
        found[hit.id] = _Candidate(old.worth + worth, old.hit)
    # Or one session that is all on the subject would crowd out a mention in each of the others.
    taken: Counter[str] = Counter()
    for worth, hit in sorted(found.values(), key=lambda candidate: -candidate.worth):
        session = Address.parse(hit.id).base
        found[hit.id] = _Candidate(worth / (1 + taken[session] / _CROWD), hit)
        taken[session] += 1
    best = {hit.id for hit in hits[:_WHOLE]}

    def order(candidate: _Candidate) -> tuple[bool, float]:
        worth, hit = candidate
        return hit.id not in best, -worth / (size(hit.text) + _HEADER_BYTES) ** 0.6

    chosen: list[MemoryHit] = []
    sessions = set()
    for _, hit in sorted(found.values(), key=order):
        session = Address.parse(hit.id).base
        cost = size(hit.text + " ".join(hit.remarks)) + _LABEL_BYTES
        cost += _HEADER_BYTES * (session not in sessions)
        if (cost <= room or not chosen) and (hit.id, hit.text) not in seen:
            room -= cost
            sessions.add(session)
            chosen.append(hit)
    return reader.with_closed_threads(chosen)


def _candidates(reader: ScopedReader, hits: Sequence[MemoryHit]) -> Iterator[_Candidate]:
    """A turn may come several times. Its first text counts, so the hits come before the rest."""
    by_session: dict[str, dict[int, tuple[int, MemoryHit]]] = defaultdict(dict)
    for place, hit in enumerate(hits):
        address = Address.parse(hit.id)
        if place >= _WHOLE and hit.score < _FILLER * hits[0].score:
            continue
        if address.turn is None or hit.speaker == "tool":
            yield _Candidate(_worth(place, hit), hit)
        else:
            by_session[address.base][address.turn] = place, hit
    for rank, (session, matched) in enumerate(by_session.items()):
        first, last = max(min(matched) - REACH, 1), max(matched) + REACH
        turns = list(islice(reader.finder.store.turns(session, first - 1), last - first + 1))
        texts = {turn.number: turn.text for turn in turns}
        for number, (place, hit) in matched.items():
            whole = texts.get(number, "")
            fits = 0 < len(whole) <= (_LONG if place < _WHOLE else _SHORT)
            yield _Candidate(_worth(place, hit), replace(hit, text=whole) if fits else hit)
        for candidate in _around(matched, turns, is_among_best=rank < _SESSIONS):
            if reader.in_time(candidate.hit):
                yield candidate


def _worth(place: int, hit: MemoryHit) -> float:
    is_agents = hit.speaker == "assistant" and place >= _BEST
    is_second_hand = is_agents or hit.speaker == "tool" or hit.type == "gist"
    return (_SECOND_HAND if is_second_hand else 1) / (place + _FLAT)


def _around(
    matched: dict[int, tuple[int, MemoryHit]], turns: list[Turn], *, is_among_best: bool
) -> Iterator[_Candidate]:
    """Prompts and final answers only: what an agent says between tool calls is filler."""
    said = {s.turn.number: s for s in walk(turns) if s.turn.text and s.kind != "call"}
    talk = [s for _, s in sorted(said.items()) if s.by_person or s.kind in ("answer", "plan")]

    def near(turn: Turn, share: float, place: int, hit: MemoryHit, chars: int) -> _Candidate:
        found = turn_hit(hit, turn)
        return _Candidate(
            share * _worth(place, hit), replace(found, text=shorten(found.text, chars))
        )

    for number, (place, hit) in matched.items():
        before = [step for step in talk if step.turn.number < number]
        after = [step for step in talk if step.turn.number > number]
        if before:  # what it answers
            share = _PROMPT if before[-1].by_person else _NEXT_PROMPT
            yield near(before[-1].turn, share, place, hit, _SHORT)
        if after:
            yield near(after[0].turn, _REPLY, place, hit, _LONG if place < _WHOLE else _SHORT)
        # Where the person accepts, corrects or decides.
        if deciding := next((step for step in after[1:] if step.by_person), None):
            yield near(deciding.turn, _NEXT_PROMPT, place, hit, _SHORT)
    place, hit = next(iter(matched.values()))
    for step in talk if is_among_best else ():
        if step.by_person:
            yield near(step.turn, _ELSEWHERE, place, hit, _SHORT)


def entries(hits: Sequence[MemoryHit], today: date) -> list[Entry]:
    """The hits come best first, which decides what a small context leaves out."""
    groups: dict[str, list[tuple[int, MemoryHit]]] = defaultdict(list)
    for rank, hit in enumerate(hits):
        groups[Address.parse(hit.id).base].append((rank, hit))
    has_projects = len({hit.project for hit in hits}) > 1
    found = []
    for group in sorted(groups.values(), key=lambda group: min(h.occurred_at for _, h in group)):
        day = None
        for rank, hit in sorted(group, key=lambda pair: Address.parse(pair[1].id).turn or 0):
            at = local(hit.occurred_at)
            when = f"{at:%a %Y-%m-%d %H:%M}, {_age(at.date(), today)}"
            facts = [f"project {_quoted(hit.project)}"] * has_projects
            if hit.type not in ("turn", "gist"):
                kind = "elected mental model" if hit.elected else hit.type
                label = ", ".join([kind, when, *facts])
            else:
                if at.date() != day:
                    found.append(Entry("", _HEADER, ", ".join([when, *facts]), rank=-1))
                    day = at.date()
                label = _quoted(hit.speaker or f"gist of {hit.title}")
            remarks = f" ({_quoted(' '.join(hit.remarks), 500)})" * bool(hit.remarks)
            found.append(Entry(hit.id, label + remarks, hit.text, rank))
    return found


def _age(day: date, today: date) -> str:
    days = (today - day).days
    return "today" if days == 0 else f"{count(abs(days), 'day')} {'ago' if days > 0 else 'ahead'}"


def _quoted(name: str, chars: int = 100) -> str:
    return name if name.isalnum() else json.dumps(one_line(name, chars), ensure_ascii=False)
