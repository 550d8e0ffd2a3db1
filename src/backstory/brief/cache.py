"""Render, ahead of time, the lines among which a project's brief and reminders are chosen."""

from __future__ import annotations

import re
from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from backstory.brief.compose import AHEAD_SECONDS
from backstory.brief.reminders import folded
from backstory.core import time
from backstory.core.bullets import Bullet
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address
from backstory.core.records import (
    ABOUT_USER,
    ARTEFACTS,
    DECISIONS,
    RETIRES_SHARED,
    STOPPED,
    THREADS,
    UPDATES_SHARED,
    VITAL,
    Record,
)
from backstory.core.strings import one_line, unframed
from backstory.store import Current, Store
from backstory.text.terms import STOP_TERMS, terms

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from backstory.brief.compose import BriefCache, CachedGist
    from backstory.brief.reminders import Line
    from backstory.core.recall_results import MemoryHit

_NOTES = 60
_MEMORIES = 15  # of each client
_DOCUMENT_CHARS = 2000  # a longer note is a document, which recall finds and no brief quotes
_MODELS = 5
_OBSERVATIONS = 40  # of each kind
_LATEST_GISTS = 12
_DECIDING = 40  # the latest gists, whose decisions a prompt can call up
_DECLINED = 0.7  # the share of a declined observation's terms that a line must have
_RESTATED = 0.5  # the share of a decision's terms that an observation must have
_FEW_GISTS = 3  # of automated sessions, and of those that a wrong clock dated ahead
_BRANCHES = 20
_LINE_CHARS = 240
_STOPPED_CHARS = 400
_STATEMENT_CHARS = 1000  # only a person's edit makes one as long
_WRITERS = {"user": "you"}
_RULE_KINDS = ("rule", "preference", "convention")


def render_brief_cache(store: Store, project: str | None) -> tuple[BriefCache, list[str]]:
    """The brief cache of a project, or of all, and the ids of the records that it quotes."""
    view, projects = Current(store), (project,) if project else None
    notes, memories = _notes(view, projects)
    models = view.records(Filter(projects=projects, types=("mental_model",)), _MODELS)
    gists, counts = _gists(view, project), store.search.counts(project)
    gists = _without_declined(store, gists)
    latest = gists[:_LATEST_GISTS]
    accepted, others = _observations(store, project)
    groups: dict[str, list[Record]] = defaultdict(list)
    for observation in others:
        if len(group := groups[_group(observation)]) < _OBSERVATIONS:
            group.append(observation)

    def lines(group: str) -> list[Line]:
        return [_observation(record, project) for record in groups[group]]

    brief_cache: BriefCache = {
        "accepted": [_observation(record, project, accepted=True) for record in accepted],
        "vital": lines("vital"),
        "profile": lines("profile"),
        "rules": lines("rules"),
        "known": lines("known"),
        "awaiting": lines("awaiting"),
        "commands": lines("commands"),
        "models": [_model(m, notes + latest) for m in models if m.sources or m.own_lines],
        "notes": [_note(note) for note in notes],
        "memories": [(note.memory_of or "", _note(note)) for note in memories],
        "gists": [_gist(gist, live=gist in latest and _is_live(store, gist)) for gist in gists],
        "note_count": counts.get("note", 0),
        "gist_count": counts.get("gist", 0),
    }
    for gist, cached in islice(zip(gists, brief_cache["gists"], strict=True), _FEW_GISTS):
        if gist.client and not gist.learned:
            from backstory.brief.last_answer import rest_of_last_answer  # slow to import

            rest = rest_of_last_answer(store, gist.id)
            cached["answer"] = [f"- {unframed(rest.line)}"] if rest else []
    observed = [record for group in groups.values() for record in group]
    quoted = accepted + observed + models + notes + memories + gists
    return brief_cache, [record.id for record in quoted]


def render_observations(store: Store, project: str) -> bytes:
    """The file that `reminders.Observations` reads. Empty if it would say nothing."""
    accepted, others = _observations(store, project)
    by_trigger, by_term = defaultdict(list), defaultdict(list)
    lines, rules = [], []
    for number, record in enumerate(accepted + others):
        is_accepted = number < len(accepted)
        lines.append(_observation(record, project, accepted=is_accepted))
        if is_accepted or record.kind in _RULE_KINDS:
            rules.append(number)
        for trigger in {folded(unframed(each)) for each in record.triggers} - {""}:
            by_trigger[trigger].append(str(number))
        if record.kind != "command":
            for term in _terms(record.statement):
                by_term[term].append(str(number))
    for line, found in _decisions(store, project, accepted + others):
        for term in found:
            by_term[term].append(str(len(lines)))
        lines.append(line)
    # Numbers are joined into text, which is quicker to parse than thousands of small lists.
    indexes = [{key: " ".join(v) for key, v in index.items()} for index in (by_trigger, by_term)]
    statuses = store.statuses()
    outdated = sorted({*statuses.replaced, *statuses.closed})
    values = [*indexes, rules, outdated, *lines]
    return msgspec.json.Encoder().encode_lines(values) if lines or outdated else b""


def _decisions(
    store: Store, project: str, observations: list[Record]
) -> Iterator[tuple[Line, set[str]]]:
    """Those that a model wrote, with their terms, unless it made an observation of the same.

    Those that rules chose are quotations, which the first prompt finds among the passages.
    """
    stated = defaultdict(list)
    for observation in observations:
        for id in {Address.parse(source).base for source in observation.sources}:
            stated[id].append(observation.statement)
    gists = Current(store).records(Filter(projects=(project,), types=("gist",)), _DECIDING)
    for gist in _without_declined(store, gists):
        known = list(map(_terms, stated[gist.id]))
        day, session = f"{gist.latest_at.astimezone():%Y-%m-%d}", gist.session_id or gist.id
        for bullet in (each for each in gist.bullets(DECISIONS) if each.is_stated):
            found, id = _terms(bullet.text), _line(str(bullet.address), 80)
            if not any(len(found & each) > len(found) * _RESTATED for each in known):
                text = f"- {day}, {_cited(gist, bullet, _STOPPED_CHARS).removeprefix('- ')}"
                yield {"text": text, "ids": [id], "files": [], "session": session}, found


def _without_declined(store: Store, gists: list[Record]) -> list[Record]:
    """Without the lines that say what the person has declined as an observation."""
    declined = defaultdict(list)
    for id, change in store.statuses().rules.items():
        if change.change == "declined" and (record := store.record(id)):
            for source in record.sources:
                declined[Address.parse(source).base].append(_terms(record.statement))

    def says(line: str, statements: list[set[str]]) -> bool:
        found = _terms(line) if line.startswith("- ") else set()
        return any(len(each & found) > len(each) * _DECLINED for each in statements)

    def without(gist: Record) -> Record:
        lines = (line for line in gist.body.split("\n") if not says(line, declined[gist.id]))
        return replace(gist, body="\n".join(lines))

    return [without(gist) if gist.id in declined else gist for gist in gists]


def _terms(text: str) -> set[str]:
    return set(terms(text[:_STATEMENT_CHARS])) - STOP_TERMS


def _notes(view: Current, projects: tuple[str, ...] | None) -> tuple[list[Record], list[Record]]:
    """The person's first, so that no agent can crowd them out; and apart, the clients' memories."""
    where = Filter(projects=projects, types=("note",), bytes_at_most=4 * _DOCUMENT_CHARS)
    notes = view.records(where, _NOTES)
    if len(notes) == _NOTES and any(note.written_by == "agent" for note in notes):
        kinds = (("person", _NOTES), ("agent", _NOTES), ("client", EVERY))
        notes = [n for by, most in kinds for n in view.records(replace(where, writer=by), most)]
    by_client: dict[str | None, list[Record]] = defaultdict(list)
    for note in notes:
        if len(note.body) <= _DOCUMENT_CHARS:
            by_client[note.memory_of].append(note)
    own = sorted(by_client.pop(None, []), key=lambda note: note.written_by == "agent")
    in_turn = chain.from_iterable(zip_longest(*(each[:_MEMORIES] for each in by_client.values())))
    return own[:_NOTES], list(filter(None, in_turn))


def render_hits(store: Store, hits: Iterable[MemoryHit], project: str | None) -> list[str]:
    """Lines for what a message called up. An observation or a note reads as it does in a brief."""
    lines = []
    for hit in hits:
        record = store.record(hit.id)
        change = store.statuses().rules.get(hit.id)
        if record and record.type == "observation":
            if not change or change.change == "accepted":
                lines.append(_observation(record, project, accepted=bool(change))["text"])
        elif record and record.type == "note" and len(record.body) <= _LINE_CHARS:
            lines.append(_note(record))
        else:
            facts = ", ".join(filter(None, [hit.speaker, f"{hit.occurred_at:%Y-%m-%d}"]))
            quoted = _line(hit.text, _STOPPED_CHARS)
            lines.append(f'- "{quoted}" ({_line(facts, 60)}) [{_line(hit.id, 80)}]')
    return list(dict.fromkeys(lines))


def _gists(view: Current, project: str | None) -> list[Record]:
    """A person's latest and each branch's latest, however many others have followed them."""
    where = Filter(projects=(project,) if project else None, types=("gist",))
    ahead, limit = time.now().timestamp() + AHEAD_SECONDS, _LATEST_GISTS

    def is_usual(gist: Record) -> bool:
        return not gist.automated and gist.latest_at.timestamp() <= ahead

    while len(found := view.records(where, limit)) == limit:
        if sum(map(is_usual, found)) >= _LATEST_GISTS:
            break
        limit *= 8
    usual = list(filter(is_usual, found))
    of_branches = {gist.branch: gist for gist in reversed(usual)}.values()
    chosen = [*usual[:_LATEST_GISTS], *list(of_branches)[-_BRANCHES:]]
    chosen += filter(is_usual, view.latest_of_branches(project, _BRANCHES) if project else [])
    chosen += [gist for gist in found if not is_usual(gist)][:_FEW_GISTS]
    by_id = {gist.id: gist for gist in chosen}
    return sorted(by_id.values(), key=lambda gist: gist.latest_at, reverse=True)


def _observations(store: Store, project: str | None) -> tuple[list[Record], list[Record]]:
    """Those accepted here, and those neither accepted nor declined, the most confirmed first."""
    view, changes = Current(store), store.statuses().rules
    accepted = [
        record
        for id, change in changes.items()
        if change.change == "accepted"
        and (record := view.record(id))
        and project in (None, change.by or record.project)
    ]
    where = Filter(projects=(project,) if project else None, types=("observation",))
    others = [record for record in view.records(where, EVERY) if record.id not in changes]
    return accepted, sorted(others, key=lambda record: -(record.sessions or 1))


def _group(observation: Record) -> str:
    if observation.kind in _RULE_KINDS:
        return "rules"
    if ABOUT_USER.items() <= observation.metadata.items():
        return "vital" if observation.metadata.get(VITAL) else "profile"
    if observation.kind == "command":
        return "commands"
    is_new_pitfall = observation.kind == "pitfall" and (observation.sessions or 1) == 1
    return "awaiting" if is_new_pitfall and observation.triggers else "known"


def _observation(record: Record, project: str | None, *, accepted: bool = False) -> Line:
    statement, times = _line(record.statement, _STATEMENT_CHARS), record.sessions or 1
    day = f"{record.latest_at.astimezone():%Y-%m-%d}"
    is_rule = record.kind in _RULE_KINDS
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
    if note.written_by == "agent":  # or it could end its quotation, and sign it as the person
        text = re.sub(r'"(?=\s*\()', "'", text)
    writer = f"{note.memory_of}'s memory" if note.memory_of else note.written_by
    who = _line(_WRITERS.get(writer, writer), 40)
    facts = [who, f"{note.latest_at:%Y-%m-%d}"]
    facts += [
        _line(f"replaces {old}: {why}", 120) for old, why in list(note.supersedes.items())[:1]
    ]
    return f'- "{_line(text or note.title)}" ({", ".join(facts)}) [{_id(note)}]'


def _gist(gist: Record, *, live: bool) -> CachedGist:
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
    said = [_cited(gist, bullet, _STOPPED_CHARS) for bullet in stopped]

    def unsaid(bullets: list[Bullet]) -> list[str]:
        new = (b for b in bullets if not any(_line(b.words).rstrip("…") in line for line in said))
        return [_cited(gist, bullet, _LINE_CHARS) for bullet in new]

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


def _cited(gist: Record, bullet: Bullet, limit: int) -> str:
    if bullet.is_stated:  # whole, and under its own id, by which a reminder knows it was given
        return f"- {_line(bullet.text, _STOPPED_CHARS)} [{_line(str(bullet.address), 80)}]"
    return f"- {Bullet.citing(_line(bullet.text, limit), Address(_id(gist), bullet.turn))}"


def _id(record: Record) -> str:
    return _line(record.id, 60)


def _line(text: str, limit: int = _LINE_CHARS) -> str:
    line = unframed(one_line(text, limit))
    return f'{line}"' if text.endswith('"') and line.endswith("…") else line
