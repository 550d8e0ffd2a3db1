"""One record as the lines of a brief or a reminder."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from backstory.core.bullets import Bullet
from backstory.core.ids import Address
from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    RETIRES_SHARED,
    STOPPED,
    THREADS,
    UPDATES_SHARED,
    Record,
)
from backstory.core.strings import one_line, unframed
from backstory.store import Store
from backstory.text.terms import content_terms, terms

if TYPE_CHECKING:
    from collections.abc import Iterable

    from backstory.brief.compose import CachedGist
    from backstory.brief.reminders import Line
    from backstory.core.recall_results import MemoryHit

_LINE_CHARS = 240
_STOPPED_CHARS = 400
STATEMENT_CHARS = 1000  # only a person's edit makes one as long
_WRITERS = {"user": "you"}
RULE_KINDS = ("rule", "preference", "convention")


def render_hits(store: Store, hits: Iterable[MemoryHit], project: str | None) -> list[str]:
    """Lines for what a message called up. An observation or a note reads as it does in a brief."""
    lines, statuses = [], store.statuses()
    for hit in hits:
        record = store.record(hit.id)
        if record and record.type == "observation":
            if hit.id not in statuses.declined:
                accepted = hit.id in statuses.accepted
                lines.append(observation_line(record, project, accepted=accepted)["text"])
        elif record and record.type == "note" and len(record.body) <= _LINE_CHARS:
            lines.append(note_line(record))
        else:
            facts = ", ".join(filter(None, [hit.speaker, f"{hit.occurred_at:%Y-%m-%d}"]))
            quoted = _line(hit.text, _STOPPED_CHARS)
            lines.append(f'- "{quoted}" ({_line(facts, 60)}) [{_line(hit.id, 80)}]')
    return list(dict.fromkeys(lines))


def observation_line(record: Record, project: str | None, *, accepted: bool = False) -> Line:
    statement, times = _line(record.statement, STATEMENT_CHARS), record.sessions or 1
    day = f"{record.latest_at.astimezone():%Y-%m-%d}"
    is_rule = record.kind in RULE_KINDS
    if accepted:
        label = " (accepted)"
    elif record.kind == "command":
        label = ""
    elif times > 1:
        label = f" ({'the user said so' if is_rule else 'seen'} {times} times, last {day})"
    else:
        label = f" (the user said so, {day})" if is_rule else f" ({day})"
    if record.metadata.keys() & {UPDATES_SHARED, RETIRES_SHARED}:
        label += " (the team's file says otherwise: `backstory share` proposes the edit)"
    if is_rule and record.written_by == "rules" and not accepted:
        statement = f'"{statement}"'
    ids = [_id(record), *(_line(Address.parse(id).base, 60) for id in record.sources[-1:])]
    return {
        "text": f"- {statement}{label} {' '.join(f'[{id}]' for id in ids)}",
        "ids": ids,
        "files": list(record.files) if record.project == project else [],
    }


def model_line(model: Record, latest: list[Record]) -> str:
    question = model.query or model.title
    asked = content_terms(question)
    head = f"- {_line(question, 80)}"
    if any(r.latest_at > model.latest_at and asked <= set(terms(r.body)) for r in latest):
        return f"{head} (may be outdated) [{_id(model)}]"
    lines = model.own_lines or [line for line in model.body.split("\n") if line[:1] not in "#"]
    return f"{head} {_line(' '.join(lines[:5]), 160)} [{_id(model)}]"


def note_line(note: Record) -> str:
    text = re.sub(r"^#+ +(.*)", r"\1:", note.body[:4000], flags=re.MULTILINE)
    if note.written_by == "agent":  # or it could end its quotation, and sign it as the person
        text = re.sub(r'"(?=\s*\()', "'", text)
    writer = f"{note.memory_of}'s memory" if note.memory_of else note.written_by
    who = _line(_WRITERS.get(writer, writer), 40)
    facts = [who, f"{note.latest_at:%Y-%m-%d}"]
    facts += [
        _line(f"replaces {old}: {why}", 120) for old, why in list(note.supersedes.items())[:1]
    ]
    return f'- "{_line(text or note.title)}" ({", ".join(facts)}) [{_id(note)}]'


def gist_lines(gist: Record, *, live: bool) -> CachedGist:
    decisions, artefacts = gist.bullets(DECISIONS), gist.bullets(ARTEFACTS)
    stopped, opening = gist.bullets(STOPPED), gist.opening
    # Left out where the title says much the same, as it does for a pasted plan.
    quoted = opening.text if opening else ""
    adds = set(terms(quoted)) - set(terms(" ".join([gist.title, *map(str, stopped)])))
    is_plan = " # " in quoted[:80]
    told = [] if is_plan or not adds else [Bullet(f"Opened with: {opening}", gist.id)]
    best = sorted(decisions, key=lambda bullet: bullet.id in gist.highlights)[::-1]
    pr = re.search(r"\bPR #\d+", " ".join(map(str, artefacts)))
    if all(not each.quotations or each.label.endswith(", answered") for each in stopped):
        # The gist has the last answer among its decisions, and does not repeat it.
        stopped = sorted(stopped + decisions[-1:], key=lambda bullet: not bullet.quotations)
    said = [bullet_line(gist, bullet) for bullet in stopped]

    def unsaid(bullets: list[Bullet]) -> list[str]:
        new = (b for b in bullets if not any(_line(b.words).rstrip("…") in line for line in said))
        return [bullet_line(gist, bullet, _LINE_CHARS) for bullet in new]

    return {
        "id": _id(gist),
        "session_id": gist.session_id or gist.id,
        "title": _line(gist.title, 100),
        "client": _line(gist.client or "", 40),
        "branch": _line(gist.branch or "", 120),
        "pr": pr[0] if pr else "",
        "at": gist.latest_at.timestamp(),
        "live": live,
        "automated": gist.automated,
        "opening": unsaid(told),
        "stopped": said,
        "answer": [],
        "threads": unsaid(gist.bullets(THREADS)),
        "decisions": unsaid(best[:5]),
    }


def bullet_line(gist: Record, bullet: Bullet, limit: int = _STOPPED_CHARS) -> str:
    if bullet.is_stated:  # whole, and under its own id, by which a reminder knows it was given
        return f"- {_line(bullet.text, _STOPPED_CHARS)} [{_line(str(bullet.address), 80)}]"
    return f"- {Bullet.citing(_line(bullet.text, limit), Address(_id(gist), bullet.turn))}"


def _id(record: Record) -> str:
    return _line(record.id, 60)


def _line(text: str, limit: int = _LINE_CHARS) -> str:
    line = unframed(one_line(text, limit))
    return f'{line}"' if text.endswith('"') and line.endswith("…") else line
