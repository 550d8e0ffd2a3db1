"""A summary's text in a model's words, each line held to a quote from the gists."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from backstory.core.bullets import Bullet
from backstory.distill.summaries.grouping import Reading
from backstory.distill.summaries.quoting import TOPIC_CHARS, day, fitting
from backstory.llm import Model, grounding
from backstory.llm.grounding import Entry, Line, VerifiedLine

_SYSTEM = f"""\
You sum up several sessions of one project, for someone who joins it months later.
The topic names their subject in at most six words, with no dates. Give up to three lines on what \
was worked on, and up to five decisions and discoveries that still matter, the most important \
first. Where entries conflict, the later one holds. Say nothing of what is left to do.
Reply as JSON: {{"topic": "…", "work": [LINE], "decisions": [LINE]}}. {grounding.LINES}"""
_WORK_CHARS, _DECISION_CHARS = 650, 1100


@dataclass(frozen=True)
class Summary:
    decisions: list[Line]
    topic: str = ""
    work: list[Line] = field(default_factory=list)


class Prose(Struct, frozen=True):
    """Each part is empty where nothing could be verified."""

    topic: str = ""
    work: list[str] = []
    decisions: list[str] = []


def ask(members: Sequence[Reading], model: Model) -> Prose:
    """Raises ModelUnavailable."""
    entries = [entry for member in members for entry in _entries(member)]
    reply = grounding.ask(model, _SYSTEM, entries, Summary)
    work = fitting(map(_line, reply.lines(reply.value.work)), _WORK_CHARS)
    decisions = fitting(map(_line, reply.lines(reply.value.decisions)), _DECISION_CHARS)
    topic = grounding.plain(reply.value.topic, TOPIC_CHARS).lstrip("# ")
    return Prose(topic, work, decisions) if work or decisions else Prose()


def _entries(member: Reading) -> list[Entry]:
    """Every session's best line before any session's next, so that a small model sees them all."""
    gist = member.gist
    decisions = sorted(member.decisions, key=lambda bullet: bullet.id not in gist.highlights)
    bullets = [b for b in (Bullet(gist.title, gist.id), *decisions, gist.opening) if b and b.line]
    return [Entry(str(b.source), day(member.at), b.text, rank) for rank, b in enumerate(bullets)]


def _line(line: VerifiedLine) -> str:
    first = line.quotations[0]
    return f'{first.entry.label}: {line.text} ("{first.short}") [{first.entry.id}]'
