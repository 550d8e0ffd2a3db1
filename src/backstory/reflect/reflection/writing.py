"""Put a reflection together, from evidence or from a model's words, and make it a record."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from backstory.core.bullets import Bullet
from backstory.core.errors import InvalidInput
from backstory.core.ids import digest, line_digest, slug
from backstory.core.records import Record, Seal
from backstory.core.results import Reflection
from backstory.core.strings import count, one_line, printable, unframed
from backstory.core.time import local
from backstory.llm.grounding import VerifiedLine, keep_ids
from backstory.llm.model import Model, ModelUnavailable
from backstory.privacy.redact import redact
from backstory.reflect.reflection import by_model, evidence
from backstory.reflect.reflection.inputs import InputSet
from backstory.reflect.reflection.template import Part, Template

SECTION_CHARS = 20_000
_BRIEF_POINTS = 2
_HEADING = re.compile(r"(?<!#)#{2,}[ \t]+|^[ \t>*+-]*#[ \t]+|^ *(?:=+|-+) *$|</?h\d>", re.M)
_FENCE = re.compile(r"^(?=```|~~~)", re.M)


def reflect(inputs: InputSet, template: Template, style: str, model: Model | None) -> Reflection:
    template = template.styled(style)
    if model is None:
        return _finish(inputs, template, style, {}, None)
    try:
        sections, abridged = by_model.write(inputs, template, style, model)
    except ModelUnavailable as error:
        return _finish(inputs, template, style, {}, str(error))
    most = _BRIEF_POINTS if style == "brief" else None
    written = {key: _listed(lines[:most]) for key, lines in sections.items()}
    remarks = ["The input was too long to read whole, so it was abridged throughout."] * abridged
    if missing := [part.slug for part in template.parts if part.slug not in written]:
        which = f" for {', '.join(missing)}" * bool(written)
        remarks.append(f"{model.name} gave nothing usable{which}, so the evidence is quoted.")
    return _finish(inputs, template, style, written, " ".join(remarks) or None)


def from_sections(sections: Mapping[str, str], inputs: InputSet, template: Template) -> Reflection:
    """What the caller's own model wrote. The sections that it left out come from the evidence."""
    known = [part.slug for part in template.parts]
    written = {}
    for key, text in sections.items():
        if slug(key) not in known:
            raise InvalidInput(
                f"The template {template.name!r} has no section {key!r}. Use {', '.join(known)}."
            )
        if not isinstance(text, str) or len(text) > SECTION_CHARS:
            raise InvalidInput(f"Give {key!r} as text of at most {SECTION_CHARS:,} characters.")
        if text := keep_ids(printable(text), lambda id: inputs.words(id) is not None):
            written[slug(key)] = text
    if not written:
        raise InvalidInput(f"There is nothing to save. Give text for some of {', '.join(known)}.")
    missing = ", ".join(key for key in known if key not in written)
    why = f"No text was given for {missing}, so the evidence is quoted." if missing else None
    return _finish(inputs, replace(template, words=None), "full", written, why)


def as_record(
    reflection: Reflection, inputs: InputSet, template: Template, written_by: str, now: datetime
) -> Record:
    """With the ids that a text for pasting leaves out, since `forget` goes by them."""
    body = _text(reflection.title, template, reflection.sections)
    session = inputs.episodes[0].session if inputs.single else None
    subjects = [episode.id for episode in inputs.episodes]
    return Record(
        id="r" + digest(inputs.project, body, *subjects, length=9),
        type="reflect",
        title=reflection.title,
        project=inputs.project,
        occurred_at=now,
        written_by=written_by,
        session_id=session.id if session else None,
        sources=tuple(reflection.sources),
        seal=Seal(digest(reflection.title, body), of=" ".join(map(line_digest, body.split("\n")))),
        body=body,
    )


def _listed(points: list[VerifiedLine]) -> str:
    lines = [f"- {by_model.cited(point)}" for point in points]
    if not any(point.quotations for point in points):
        lines.append("\nUnsupported: no quotation backs this section.")
    return "\n".join(lines)


def _finish(
    inputs: InputSet, template: Template, style: str, written: dict[str, str], why: str | None
) -> Reflection:
    def found(part: Part) -> str:
        if template.words and style == "full":
            return evidence.ranked(inputs, part.kinds, part.heading)
        return evidence.section(inputs, part.kinds, part.heading, style)

    sections = {p.slug: _harmless(written.get(p.slug) or found(p)) for p in template.parts}
    title = _harmless(one_line(f"{template.title}: {_subject(inputs)}", 160))
    shown = sections
    if template.words:
        headings = _text(title, template, dict.fromkeys(sections, _more(1)))
        sections = _within(sections, template.words - 1 - len(headings.split()))
        shown = {key: "\n".join(map(_uncited, text.split("\n"))) for key, text in sections.items()}
    return Reflection(
        sections=sections,
        sources=inputs.sources,
        id=None,
        title=title,
        text=_text(title, template, shown),
        made_by="model" if written else "quotation",
        why=why,
    )


def _text(title: str, template: Template, sections: Mapping[str, str]) -> str:
    body = [f"## {p.heading}\n{sections[p.slug]}" for p in template.parts if p.slug in sections]
    return "\n\n".join([f"# {title}", *body])


def _within(sections: dict[str, str], words: int) -> dict[str, str]:
    """Lines go from the end of the longest section. The first section has a double share."""
    lines = {key: text.split("\n") for key, text in sections.items()}
    sizes = {key: [len(_uncited(line).split()) for line in each] for key, each in lines.items()}
    first = next(iter(sections))
    while sum(map(sum, sizes.values())) > max(words, 0):
        sizes[max(sizes, key=lambda key: sum(sizes[key]) / (1 + (key == first)))].pop()
    for key, each in lines.items():
        if left_out := sum(line.startswith("- ") for line in each[len(sizes[key]) :]):
            each[len(sizes[key]) :] = [_more(left_out)]
    return {key: "\n".join(each) for key, each in lines.items()}


def _more(lines: int) -> str:
    return f"- And {lines} more."


def _uncited(line: str) -> str:
    if (bullet := Bullet.parse(line)) is None:
        return line
    return f"- {bullet.words if bullet.is_stated else bullet.text}"


def _subject(inputs: InputSet) -> str:
    first, last = inputs.episodes[0], inputs.episodes[-1]
    if inputs.single:
        return f"{first.title} ({first.at:%Y-%m-%d})"
    since = local(inputs.where.since or first.at)  # a session may reach into the period
    days = " to ".join(dict.fromkeys(f"{max(e.at, since):%Y-%m-%d}" for e in (first, last)))
    sessions = "the latest " * inputs.capped + count(len(inputs.episodes), "session")
    projects = sorted({episode.project for episode in inputs.episodes})
    where = ", ".join(projects) if len(projects) < 4 else count(len(projects), "project")
    return f"{days}, {sessions} in {where}"


def _harmless(text: str) -> str:
    """Text that holds no secret, and can neither open a section nor swallow the next one."""
    text = redact(unframed("\n".join(text.splitlines())))
    while (plain := _HEADING.sub("", text)) != text:
        text = plain
    return _FENCE.sub("    ", text.strip())
