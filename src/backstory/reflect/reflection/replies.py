"""Read what a model wrote, in whatever shape, and keep only the citations that hold."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

from backstory.core.ids import slug
from backstory.core.strings import one_line
from backstory.llm.citations import ids_in, stands_in, without_ids
from backstory.reflect.reflection.inputs import InputSet
from backstory.reflect.reflection.template import Template

_POINTS, _POINT_CHARS, _QUOTE_CHARS = 12, 1200, 200
_DEEPEST = 5
_QUOTED = re.compile(r'"([^"]+)"|“([^”]+)”|`([^`]+)`')
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)]) +")


@dataclass(frozen=True, slots=True)
class Point:
    text: str
    citations: dict[str, str]  # id -> quote, each checked

    @property
    def line(self) -> str:
        cited = [
            f"[{id}]" if stands_in(quote, self.text) else f'("{quote}") [{id}]'
            for id, quote in self.citations.items()
        ]
        return " ".join([self.text, *cited])


def read(
    reply: Any, template: Template, inputs: InputSet, shown: Collection[str]
) -> dict[str, list[Point]]:
    """The points of each section that has any."""
    found = {}
    for key, value in _sections(reply):
        if slug(key) in (part.slug for part in template.parts):
            checked = (_check(text, claims, inputs, shown) for text, claims in _points(value, 0))
            if points := [point for point in checked if point][:_POINTS]:
                found[slug(key)] = points
    return found


def _sections(reply: Any) -> Iterator[tuple[str, Any]]:
    reply = reply.get("sections", reply) if isinstance(reply, dict) else reply
    if isinstance(reply, dict):
        yield from reply.items()
    for entry in reply if isinstance(reply, list) else ():
        if name := _field(entry, "slug", "key", "heading", "section", "name", "title"):
            yield str(name), entry


def _points(value: Any, depth: int) -> Iterator[tuple[str, list[tuple[str, str]]]]:
    """Each text, with the ids and quotes that are claimed for it."""
    if isinstance(value, str):
        yield from ((line, []) for line in value.splitlines())
    elif isinstance(value, list) and depth < _DEEPEST:
        for entry in value:
            yield from _points(entry, depth + 1)
    elif depth < _DEEPEST and (text := _field(value, "text", "content", "points", "bullets")):
        listed = _field(value, "citations", "evidence", "sources")
        claims = [
            (str(id).strip("[] "), str(_field(claim, "quote") or ""))
            for claim in [value, *(listed if isinstance(listed, list) else [])]
            if (id := _field(claim, "memory_id", "id"))
        ]
        if isinstance(text, str) and claims:
            yield text, claims
        else:
            yield from _points(text, depth + 1)


def _field(value: Any, *names: str) -> Any:
    return next(filter(None, map(value.get, names)), None) if isinstance(value, dict) else None


def _check(
    text: str, claims: list[tuple[str, str]], inputs: InputSet, shown: Collection[str]
) -> Point | None:
    text = one_line(_BULLET.sub("", text), _POINT_CHARS)
    quotes = ["".join(groups) for groups in _QUOTED.findall(text)] or [""]
    claims = [*claims, *((id, quote) for id in ids_in(text) for quote in quotes)]
    held = {
        id: without_ids(one_line(quote, _QUOTE_CHARS))
        for id, quote in claims
        if id in shown and stands_in(quote, inputs.words(id) or "")
    }
    # A point that rests only on invented evidence goes with it.
    invented = any(quote or id not in shown for id, quote in claims)
    text = without_ids(text)
    return Point(text, held) if re.search(r"\w", text) and (held or not invented) else None
