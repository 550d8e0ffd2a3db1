"""A summary's text in a model's words, each line held to a quote from the gists."""

from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.core.strings import shorten
from backstory.distill.summaries.grouping import Reading
from backstory.distill.summaries.quoting import TOPIC_CHARS, day, fitting
from backstory.llm import Model, grounding
from backstory.llm.grounding import Claim, Entry

_SYSTEM = f"""\
You sum up several sessions of one project, for someone who joins it months later. \
{grounding.RULES}
The topic names their subject in at most six words, with no dates. Give up to three lines on what \
was worked on, and up to five decisions and discoveries that still matter, the most important \
first. Where entries conflict, the later one holds. Say nothing of what is left to do.
Reply as JSON: {{"topic": "…", "work": [LINE], "decisions": [LINE]}}"""
_WORK_CHARS, _DECISION_CHARS = 650, 1100


class _Summary(Struct, frozen=True):
    """A summary of several sessions."""

    topic: str | None = None
    work: list[Claim | str] | None = None
    decisions: list[Claim | str] | None = None


class Prose(Struct, frozen=True):
    """Each part is empty where nothing could be verified."""

    topic: str = ""
    work: list[str] = []
    decisions: list[str] = []


def ask(members: Sequence[Reading], model: Model) -> Prose:
    """Raises ModelUnavailable."""
    entries = _entries(members, grounding.room_for_entries(model.room, _SYSTEM))
    reply = model.structured(_SYSTEM, grounding.framed(entries), _Summary)
    work = _lines(reply.work, entries, _WORK_CHARS)
    decisions = _lines(reply.decisions, entries, _DECISION_CHARS)
    topic = shorten(grounding.plain_title(reply.topic), TOPIC_CHARS)
    return Prose(topic, work, decisions) if work or decisions else Prose()


def _entries(members: Sequence[Reading], room: int) -> list[Entry]:
    """Every session's best line before any session's next, so that a small model sees them all."""
    each = [_entries_of(member) for member in members]
    ranked = [entry for rank in zip_longest(*each) for entry in rank if entry]
    kept = {entry for entry in ranked if (room := room - len(entry.shown)) >= 0}
    return [entry for entries in each for entry in entries if entry in kept]


def _entries_of(member: Reading) -> list[Entry]:
    gist = member.gist
    decisions = sorted(member.decisions, key=lambda bullet: bullet.id not in gist.highlights)
    bullets = [Bullet(gist.title, gist.id), *decisions, gist.opening]
    return [Entry(str(b.source), day(member.at), b.text) for b in bullets if b and b.line]


def _lines(claims: list[Claim | str] | None, entries: list[Entry], room: int) -> list[str]:
    found = grounding.grounded(claims, entries)
    lines = (f'{g.entry.label}: {g.text} ("{g.quote}") [{g.entry.id}]' for g in found)
    return fitting(lines, room)
