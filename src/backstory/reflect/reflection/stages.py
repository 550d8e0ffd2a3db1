"""Have a model write the sections, in stages if the input is too long for one call."""

from typing import Any

from backstory.core.strings import shorten, unframed
from backstory.llm import Model, ModelUnavailable
from backstory.reflect.reflection import material, prompts, replies
from backstory.reflect.reflection.inputs import InputSet
from backstory.reflect.reflection.material import Item
from backstory.reflect.reflection.replies import Point
from backstory.reflect.reflection.template import Template

PARTS = 12  # that a long input is read in
_SHRINK = 4  # the notes on a part take at most a quarter of a call, so 12 parts take 12 + 3 + 1
_LEAST_ROOM = 1500
_TASK_CHARS = 120


def write(
    inputs: InputSet, template: Template, style: str, model: Model
) -> tuple[dict[str, list[Point]], bool]:
    """The points of each section, and whether the model read an abridged input."""
    room = model.room - len(prompts.SYSTEM + prompts.request(template, [], "")) - _TASK_CHARS
    if room < _LEAST_ROOM:
        raise ModelUnavailable(
            f"The context of {model.name} is too small for the template {template.name!r}. "
            "Ask for one section, or name a larger model."
        )
    shown: set[str] = set()

    def ask(items: list[Item], task: str) -> dict[str, list[Point]]:
        shown.update(id for item in items for id in item.ids)
        prompt = prompts.request(template, items, task)
        reply = model.structured(prompts.SYSTEM, prompt, dict[str, Any])
        return replies.read(reply, template, inputs, shown)

    items, abridged = material.subject(inputs, lambda i: len(material.batches(i, room)) <= PARTS)
    while material.size(items) > room:
        parts, share = material.batches(items, room), room // _SHRINK
        items = []
        for number, part in enumerate(parts, 1):
            points = ask(part, prompts.stage_task(number, len(parts), share))
            # A part on which the model has nothing to say is still heard, through a sample.
            items += _within(_notes(points) or part, share)
    context = material.background(inputs, template, room - material.size(items))
    return ask([*context, *items], prompts.final_task(inputs, style)), abridged


def _notes(points: dict[str, list[Point]]) -> list[Item]:
    return [
        Item(unframed(f"Noted for {slug}: {point.line}"), list(point.citations))
        for slug, section in points.items()
        for point in section
    ]


def _within(items: list[Item], share: int) -> list[Item]:
    short = [Item(shorten(item.text, share - 1), item.ids) for item in items]
    return material.thinned(short, lambda kept: material.size(kept) <= share)
