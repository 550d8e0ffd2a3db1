"""Render, ahead of time, the lines among which a project's brief is chosen."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from backstory.core.bullets import Bullet
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address
from backstory.core.records import (
    ARTEFACTS,
    DECISIONS,
    THREADS,
    Record,
)
from backstory.core.strings import one_line, unframed
from backstory.store import Current, Store
from backstory.text.terms import STOP_TERMS, terms

if TYPE_CHECKING:
    from backstory.brief.compose import BriefCache, CachedGist

_NOTES = 60
_MODELS = 5
_SUMMARIES = 12
_LATEST_GISTS = 12
_LATEST_RUNS = 3  # beside a person's sessions
_BRANCHES = 20
_LINE_CHARS = 240
_WRITERS = {"user": "you"}


def render_brief_cache(store: Store, project: str | None) -> tuple[BriefCache, list[str]]:
    """The brief cache of a project, or of all, and the ids of the records that they quote."""
    view, projects = Current(store), (project,) if project else None
    notes = view.records(Filter(projects=projects, types=("note",)), _NOTES)
    latest = _latest_gists(view, projects)
    of_branches = view.latest_of_branches(project, _BRANCHES) if project else []
    by_id = {gist.id: gist for gist in latest + [g for g in of_branches if not g.automated]}
    gists = sorted(
        by_id.values(), key=lambda gist: (not gist.automated, gist.latest_at), reverse=True
    )
    counts = store.search.counts(project)
    models = view.records(Filter(projects=projects, types=("mental_model",)), _MODELS)
    summaries = view.records(Filter(projects=projects, types=("summary",)), EVERY)
    summaries = summaries[:: len(summaries) // _SUMMARIES + 1]  # across the whole past
    observations = view.records(Filter(projects=projects, types=("observation",)), EVERY)
    commands = [each for each in observations if each.kind == "command"]
    rules = _accepted_rules(store, project)
    brief_cache: BriefCache = {
        "rules": [f"- {_line(rule.title)} [{_id(rule)}]" for rule in rules],
        "commands": [f"- {_line(command.title, 140)}" for command in commands],
        "models": [_model(m, notes + latest) for m in models if m.sources or m.own_lines],
        "summaries": [
            (s.latest_at.timestamp(), f"{_line(s.title, 100)} [{_id(s)}]") for s in summaries
        ],
        "notes": [_note(note) for note in notes],
        "gists": [_gist(gist, live=gist in latest and _is_live(store, gist)) for gist in gists],
        "note_count": counts.get("note", 0),
        "gist_count": counts.get("gist", 0),
    }
    return brief_cache, [record.id for record in rules + models + notes + gists]


def _latest_gists(view: Current, projects: tuple[str, ...] | None) -> list[Record]:
    """A person's sessions, however many automated runs have followed them, and a few of those."""
    limit = _LATEST_GISTS
    while True:
        gists = view.records(Filter(projects=projects, types=("gist",)), limit)
        attended = [gist for gist in gists if not gist.automated][:_LATEST_GISTS]
        if len(attended) == _LATEST_GISTS or len(gists) < limit:
            runs = [gist for gist in gists if gist.automated]
            return attended + runs[: _LATEST_RUNS if attended else _LATEST_GISTS]
        limit *= 8


def _accepted_rules(store: Store, project: str | None) -> list[Record]:
    view = Current(store)
    return [
        rule
        for id, change in store.statuses().rules.items()
        if change.change == "accepted"
        and (rule := view.record(id))
        and project in (None, change.by or rule.project)
    ]


def _model(model: Record, latest: list[Record]) -> str:
    question = model.query or model.title
    asked = set(terms(question)) - STOP_TERMS
    head = f"- {_line(question, 80)}"
    if any(r.latest_at > model.latest_at and asked <= set(terms(r.body)) for r in latest):
        return f"{head} (may be outdated) [{_id(model)}]"
    lines = model.own_lines or [line for line in model.body.split("\n") if line[:1] not in "#"]
    return f"{head} {_line(' '.join(lines[:5]), 160)} [{_id(model)}]"


def _is_live(store: Store, gist: Record) -> bool:
    session = store.session(gist.id)
    return session is not None and session.live


def _note(note: Record) -> str:
    text = re.sub(r"^#+ +(.*)", r"\1:", note.body[:4000], flags=re.MULTILINE)
    who = _line(_WRITERS.get(note.written_by, note.written_by), 40)
    facts = [who, f"{note.latest_at:%Y-%m-%d}"]
    facts += [
        _line(f"replaces {old}: {why}", 120) for old, why in list(note.supersedes.items())[:1]
    ]
    return f'- "{_line(text or note.title)}" ({", ".join(facts)}) [{_id(note)}]'


def _gist(gist: Record, *, live: bool) -> CachedGist:
    decisions, threads, artefacts = map(gist.bullets, (DECISIONS, THREADS, ARTEFACTS))
    opening = gist.opening
    opened = [Bullet(f"Opened with: {opening}")] if opening else []
    # Left out where the title says much the same, as it does for a pasted plan.
    quoted = opening.text if opening else ""
    adds = set(terms(quoted)) - set(terms(gist.title))
    is_plan = " # " in quoted[:80]
    told = [] if is_plan or not adds else opened
    best = [bullet for bullet in decisions if bullet.id in gist.highlights]
    summary = told + (best or decisions[-2:])
    whole = opened + threads + decisions[::-1][:5] + artefacts[:2]
    pr = re.search(r"\bPR #\d+", " ".join(map(str, artefacts)))
    title = _line(gist.title, 100)
    return {
        "id": _id(gist),
        "session_id": gist.session_id or gist.id,
        "title": title,
        "client": _line(gist.client or "", 40),
        "branch": _line(gist.branch or "", 120),
        "pr": pr[0] if pr else "",
        "at": gist.latest_at.timestamp(),
        "live": live,
        "summary": [f"- {_line(bullet.text)}" for bullet in summary],
        "whole": [f"{title} [{_id(gist)}]", *(f"- {_cited(gist, bullet)}" for bullet in whole)],
        "threads": [_cited(gist, bullet) for bullet in threads],
    }


def _cited(gist: Record, bullet: Bullet) -> str:
    return Bullet.citing(_line(bullet.text), Address(_id(gist), bullet.turn)).line


def _id(record: Record) -> str:
    return _line(record.id, 60)


def _line(text: str, limit: int = _LINE_CHARS) -> str:
    line = unframed(one_line(text, limit))
    return f'{line}"' if text.endswith('"') and line.endswith("…") else line
