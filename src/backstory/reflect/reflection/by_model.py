"""Have a model write a reflection: the configured one, in stages if need be, or the caller's."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput
from backstory.core.ids import slug, with_whole_ids
from backstory.core.records import Record
from backstory.core.strings import one_line
from backstory.llm import grounding
from backstory.llm.grounding import Entry, Line, VerifiedLine, fit
from backstory.llm.model import Model, ModelUnavailable, size
from backstory.local.layout import GLOBAL
from backstory.reflect.reflection import evidence
from backstory.reflect.reflection.inputs import Episode, InputSet
from backstory.reflect.reflection.template import Template
from backstory.text.passages import cut

_RULES = "Give no general advice, and leave out a section for which the history shows nothing."
_INSTRUCTIONS = f"""\
You write a reflection on work that a person did with an AI agent. {_RULES}
Reply as JSON: {{"sections": {{"KEY": [LINE]}}}}. {grounding.LINES}"""

_PARTS = 12  # that a long input is read in
_SHRINK = 4  # the notes on a part take at most a quarter of a call, so 12 parts take 12 + 3 + 1
_LEAST_ROOM, _LEAST_CALLER_ROOM = 1500, 500
_ENTRY_BYTES = 200  # entries are left out before they are cut shorter than this
_TASK_BYTES = 120
_LINES, _LINE_CHARS = 12, 1200
_GOLDEN = 0.618034  # the fractions of its multiples are evenly spread, however many are taken


@dataclass(frozen=True)
class Sections:
    sections: dict[str, list[Line]]


def write(
    inputs: InputSet, template: Template, style: str, model: Model
) -> tuple[dict[str, list[VerifiedLine]], bool]:
    """The lines of each section that has any, and whether the model read an abridged input."""
    room = grounding.room_for_entries(model, _INSTRUCTIONS, _task(template, "")) - _TASK_BYTES
    if room < _LEAST_ROOM:
        raise ModelUnavailable(
            f"The context of {model.name} is too small for the template {template.name!r}. "
            "Ask for one section, or name a larger model."
        )

    def ask(entries: list[Entry], request: str) -> dict[str, list[VerifiedLine]]:
        reply = grounding.ask(model, _INSTRUCTIONS, entries, Sections, _task(template, request))
        found = {
            slug(key): reply.lines(lines, _LINE_CHARS, unquoted=True)[:_LINES]
            for key, lines in reply.value.sections.items()
        }
        return {part.slug: found[part.slug] for part in template.parts if found.get(part.slug)}

    whole, budget = _subject(inputs), room * _PARTS
    while len(_parts(entries := fit(whole, budget, _ENTRY_BYTES), room)) > _PARTS:
        budget = budget * 9 // 10
    abridged = entries != whole
    while _size(entries) > room:
        parts, share, entries = _parts(entries, room), room // _SHRINK, []
        for number, part in enumerate(parts, 1):
            request = (
                f"This is part {number} of {len(parts)}. Note what it adds to each section, "
                f"in at most {share} characters in all."
            )
            # A part on which the model has nothing to say is still heard, through a sample.
            entries += fit(_evenly(_notes(ask(part, request)) or part), share, _ENTRY_BYTES)
    background = fit(_background(inputs, template), room - _size(entries))
    return ask([*background, *entries], _final_request(inputs, style)), abridged


def cited(line: VerifiedLine) -> str:
    """The line, and for each entry a quotation, unless the line has those words already."""
    bullet = Bullet(line.text)
    for id, quote in {q.entry.id: q.short for q in line.quotations}.items():
        if grounding.stands_in(quote, line.text):
            bullet = Bullet.citing(bullet.line, id)
        else:
            bullet = Bullet.stating(bullet.line, "", quote, id)
    return bullet.line


def prompt_for_caller(inputs: InputSet, template: Template, max_chars: int) -> str:
    """Hands the input set and the template to the caller's own model, which saves the result."""
    task = _task(
        template,
        f"{_final_request(inputs, 'full')} {grounding.DATA} {_RULES} End each point with the ids "
        "that it rests on, in brackets as above. Show the reflection, then save it with "
        f'memory_reflect(save=true, sections={{"KEY": "markdown", …}}, {_arguments(inputs)}, '
        f"template={json.dumps(template.name)}).",
    )
    note = " The history is abridged: memory_expand(id) gives a memory whole."
    room = max_chars - size(f"{grounding.frame([])}\n\n{task}{note}")
    if room < _LEAST_CALLER_ROOM:
        raise InvalidInput(
            f"{max_chars:,} characters leave no room beside the template {template.name!r}. "
            "Shorten its instructions."
        )
    background, whole = fit(_background(inputs, template), room // 3), _subject(inputs)
    entries = fit(whole, room - _size(background), _ENTRY_BYTES)
    return f"{grounding.frame([*background, *entries])}\n\n{task}{note * (entries != whole)}"


def _task(template: Template, request: str) -> str:
    parts = "\n".join(f"- {p.slug}: {p.instruction or p.heading}" for p in template.parts)
    return f"{template.preface}\nThe sections, by key:\n{parts}\n\n{request}".lstrip()


def _final_request(inputs: InputSet, style: str) -> str:
    length = "one short point" if style == "brief" else "up to five points"
    return f"Reflect on this {'session' if inputs.single else 'period'}, with {length} a section."


def _arguments(inputs: InputSet) -> str:
    """Those that gather the same input set again."""
    where = inputs.where
    scope = "all"
    if where.session_id:
        scope = f"session:{inputs.episodes[0].id}"
    elif where.projects:
        scope = GLOBAL if where.projects[0] == GLOBAL else f"project:{where.projects[0]}"
    since = f', since="{where.since.isoformat()}"' if where.since else ""
    return f"scope={json.dumps(scope, ensure_ascii=False)}{since}"


def _subject(inputs: InputSet) -> list[Entry]:
    """A session's turns, or a period's gists."""
    if inputs.single:
        return _evenly(list(_turns(inputs.episodes[0])))
    episodes = inputs.episodes
    return _evenly([_record(inputs, e.gist, e.branch or e.project) for e in episodes if e.gist])


def _evenly(entries: list[Entry]) -> list[Entry]:
    """Ranked so that a sample keeps both ends, with two of the person's to one of the rest."""
    ranks = {}
    for by_person in (True, False):
        places = [n for n, e in enumerate(entries) if e.label.startswith("user") == by_person]
        for n, place in enumerate(places):
            ranks[place] = 0 if place == places[-1] else n * _GOLDEN % 1 / (1 + by_person)
    return [replace(entry, rank=ranks[place]) for place, entry in enumerate(entries)]


def _turns(episode: Episode) -> Iterator[Entry]:
    for turn in episode.turns:
        id, call = episode.cite(turn), turn.call
        if call is None:
            who = one_line(turn.speaker or turn.role, 30) + (f" ({turn.via})" if turn.via else "")
            yield Entry(id, who, " ".join(turn.text.split()))
        elif call.action != "memory":
            text = " ".join(f"{one_line(turn.text, 160)} {call.error}".split())
            is_routine = call.outcome == "ok" and not call.artefacts
            yield Entry(id, f"{one_line(call.name, 40)}, {call.outcome}", text, filler=is_routine)


def _record(inputs: InputSet, record: Record, about: str, chars: int = 1_000_000) -> Entry:
    text = with_whole_ids(one_line(record.body, chars), record.id)
    label = f"{record.type}, {record.latest_at:%Y-%m-%d}, {one_line(about, 60)}"
    return Entry(record.id, label, text, sources=_sources(inputs, grounding.ids_in(text)))


def _sources(inputs: InputSet, ids: Iterable[str]) -> tuple[Entry, ...]:
    return tuple(Entry(id, "", text) for id in dict.fromkeys(ids) if (text := inputs.words(id)))


def _background(inputs: InputSet, template: Template) -> list[Entry]:
    """What rules counted, the records that the session used, and the scope's other gists."""
    counted = [
        [
            Entry(
                "",
                f"Found by rules, for {part.slug}",
                evidence.line(finding)[2:],
                sources=_sources(inputs, finding.cited),
            )
            for finding in evidence.best(evidence.findings(inputs, part.kinds, part.heading), 6)
        ]
        for part in template.parts
        if part.kinds
    ]
    groups = [
        [_record(inputs, record, "looked up in the session", 1500) for record in inputs.opened],
        [_record(inputs, record, "in the session's brief", 600) for record in inputs.briefed],
        *counted,
        [_record(inputs, e.gist, "earlier", 600) for e in inputs.earlier if e.gist],
    ]
    # Each group in turn, so that a small room holds some of each.
    return [replace(entry, rank=n) for group in groups for n, entry in enumerate(group)]


def _parts(entries: Sequence[Entry], room: int) -> list[list[Entry]]:
    parts: list[list[Entry]] = []
    left = 0
    for entry in entries:
        texts = cut(entry.text) if entry.size > room // _SHRINK else [entry.text]
        for piece in (replace(entry, text=text) for text in texts):
            if piece.size > left:
                parts.append([])
                left = room
            parts[-1].append(piece)
            left -= piece.size
    return parts


def _notes(sections: dict[str, list[VerifiedLine]]) -> list[Entry]:
    return [
        Entry("", f"Noted for {key}", cited(line), sources=tuple(q.entry for q in line.quotations))
        for key, lines in sections.items()
        for line in lines
    ]


def _size(entries: Iterable[Entry]) -> int:
    return sum(entry.size for entry in entries)
