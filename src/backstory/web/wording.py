"""Filters that put dates, numbers and names into words."""

import re
from collections.abc import Callable
from datetime import date, datetime
from itertools import groupby
from typing import Any

from backstory.core.bullets import Bullet
from backstory.core.ids import Address
from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    THREADS,
    Record,
    type_in_words,
)
from backstory.core.sessions import Turn
from backstory.core.strings import count, one_line, printable
from backstory.core.time import local

_SPEAKERS = {"user": "You", "assistant": "Agent", "tool": "Command", "the team": "The team"}


def day(at: date) -> str:
    at = local(at) if isinstance(at, datetime) else at
    return f"{at.day} {at:%b %Y}"


def labelled(line: str) -> tuple[str, str]:
    """`Agent: "…"` as who said it, and the rest."""
    bullet = Bullet(line)
    if not bullet.quotations or bullet.is_stated or '"' in bullet.label:
        return "", line
    return bullet.label, line.removeprefix(f"{bullet.label}: ")


def lead(record: Record) -> str:
    """The line that best adds to a record's title, if any does."""
    if record.type == "observation":
        return f"Seen in {count(record.sessions or 1, 'session')}."
    if record.type == "note":
        return one_line(record.body, 300).lstrip("# ").removeprefix(record.title).strip()
    decisions = record.bullets(DECISIONS)
    best = [bullet for id in record.highlights for bullet in decisions if bullet.id == id]
    return str(next(iter([*best, *decisions]), record.opening) or "")


def tally(gist: Record) -> dict[str, Any]:
    artefacts = " ".join(map(str, gist.bullets(ARTEFACTS)))
    return {"threads": len(gist.bullets(THREADS)), "prs": re.findall(r"PR #\d+", artefacts)[:2]}


def by_day(records: list[Record]) -> list[tuple[date, list[Record]]]:
    days = groupby(records, lambda record: local(record.latest_at).date())
    return [(day, list(group)) for day, group in days]


def in_runs(turns: list[Turn]) -> list[list[Turn]]:
    """Each thing said stands alone, and the tool calls between go together."""
    return [list(run) for _, run in groupby(turns, lambda turn: turn.call is None and turn.number)]


FILTERS: dict[str, Callable[..., Any]] = {
    "day": day,
    "clock": lambda at: f"{local(at):%H:%M}",
    "number": "{:,}".format,
    "counted": count,
    "kind": type_in_words,
    "speaker": lambda name: _SPEAKERS.get(name, name),
    "heading": lambda slug: slug.replace("-", " ").capitalize(),
    "one_line": one_line,
    "printable": printable,
    "labelled": labelled,
    "base": lambda id: Address.parse(id).base,
    "at_turn": lambda id, number: str(Address(id, number)),
    "lead": lead,
    "tally": tally,
    "by_day": by_day,
    "in_runs": in_runs,
}
