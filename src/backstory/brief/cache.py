"""Render, ahead of time, the lines among which a project's brief and reminders are chosen."""

from __future__ import annotations

from collections import defaultdict
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from backstory.brief.compose import AHEAD_SECONDS
from backstory.brief.lines import (
    RULE_KINDS,
    STATEMENT_CHARS,
    bullet_line,
    gist_lines,
    model_line,
    note_line,
    observation_line,
)
from backstory.brief.reminders import folded
from backstory.core import time
from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address
from backstory.core.records import (
    ABOUT_USER,
    DECISIONS,
    VITAL,
    Record,
)
from backstory.core.strings import unframed
from backstory.store import Current, Store
from backstory.text.terms import content_terms

if TYPE_CHECKING:
    from collections.abc import Iterator

    from backstory.brief.compose import BriefCache
    from backstory.brief.reminders import Line

Ranked = tuple[list[Record], list[Record]]  # the accepted observations, and the others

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


def render_brief_cache(
    store: Store, project: str | None, observations: Ranked
) -> tuple[BriefCache, list[str]]:
    """The brief cache of a project, or of all, and the ids of the records that it quotes."""
    view, projects = Current(store), (project,) if project else None
    notes, memories = _notes(view, projects)
    models = view.records(Filter(projects=projects, types=("mental_model",)), _MODELS)
    gists, counts = _gists(view, project), store.search.counts(project)
    gists = _without_declined(store, gists)
    latest = gists[:_LATEST_GISTS]
    accepted, others = observations
    groups: dict[str, list[Record]] = defaultdict(list)
    for observation in others:
        if len(group := groups[_group(observation)]) < _OBSERVATIONS:
            group.append(observation)

    def lines(group: str) -> list[Line]:
        return [observation_line(record, project) for record in groups[group]]

    brief_cache: BriefCache = {
        "accepted": [observation_line(record, project, accepted=True) for record in accepted],
        "vital": lines("vital"),
        "profile": lines("profile"),
        "rules": lines("rules"),
        "known": lines("known"),
        "awaiting": lines("awaiting"),
        "commands": lines("commands"),
        "models": [model_line(m, notes + latest) for m in models if m.sources or m.own_lines],
        "notes": [note_line(note) for note in notes],
        "memories": [(note.memory_of or "", note_line(note)) for note in memories],
        "gists": [
            gist_lines(gist, live=gist in latest and _is_live(store, gist)) for gist in gists
        ],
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


def render_observations(store: Store, project: str, observations: Ranked) -> bytes:
    """The file that `reminders.Observations` reads. Empty if it would say nothing."""
    accepted, others = observations
    by_trigger, by_term = defaultdict(list), defaultdict(list)
    lines, rules = [], []
    for number, record in enumerate(accepted + others):
        is_accepted = number < len(accepted)
        lines.append(observation_line(record, project, accepted=is_accepted))
        if is_accepted or record.kind in RULE_KINDS:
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
            found, id = _terms(bullet.text), str(bullet.address)
            if not any(len(found & each) > len(found) * _RESTATED for each in known):
                text = f"- {day}, {bullet_line(gist, bullet).removeprefix('- ')}"
                yield {"text": text, "ids": [id], "files": [], "session": session}, found


def _without_declined(store: Store, gists: list[Record]) -> list[Record]:
    """Without the lines that say what the person has declined as an observation."""
    declined = defaultdict(list)
    for id in store.statuses().declined:
        if record := store.record(id):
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
    return content_terms(text[:STATEMENT_CHARS])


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


def ranked_observations(store: Store, project: str | None) -> Ranked:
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
    if observation.kind in RULE_KINDS:
        return "rules"
    if ABOUT_USER.items() <= observation.metadata.items():
        return "vital" if observation.metadata.get(VITAL) else "profile"
    if observation.kind == "command":
        return "commands"
    is_new_pitfall = observation.kind == "pitfall" and (observation.sessions or 1) == 1
    return "awaiting" if is_new_pitfall and observation.triggers else "known"


def _is_live(store: Store, gist: Record) -> bool:
    session = store.session(gist.id)
    return session is not None and session.live
