"""Describe a type to a model, and find a value of it in whatever the model replies."""

import json
import re
from collections.abc import Iterator
from typing import Any

import msgspec

from backstory.core.strings import encodable
from backstory.llm.interface import Reply, T

_OPENING = re.compile(r"[{\[]")
_THINKING = re.compile(r"\A\s*<think>.*?(?:</think>|\Z)", re.DOTALL)
_DECODER = json.JSONDecoder(strict=False)  # models leave line breaks in strings


def schema_of(shape: type) -> dict[str, Any]:
    """Its JSON Schema, with the type itself at the root, where servers look for it."""
    schema = msgspec.json.schema(shape)
    if reference := schema.pop("$ref", None):
        name = reference.rpartition("/")[2]
        schema |= schema["$defs"][name]
        if f'"{reference}"' not in json.dumps(schema):
            del schema["$defs"][name]
    return {key: value for key, value in schema.items() if (key, value) != ("$defs", {})}


def value_in(reply: Reply, shape: type[T]) -> T:
    """Raises ValueError, which says what is wrong in words that the model can act on."""
    found: list[Any] = [call.arguments for call in reply.calls if call.arguments is not None]
    found += _json_in(_THINKING.sub("", reply.text))
    fields = schema_of(shape).get("properties", {}).keys()
    problems = []
    # The longest first: prose around the answer may hold a "[1]" or a "{}".
    for value in sorted(found, key=lambda value: -len(str(value))):
        try:
            text = encodable(json.dumps(value, ensure_ascii=False))
            result = msgspec.json.decode(text, type=shape, strict=False)
        except ValueError as error:
            problems.append(str(error))
            continue
        # Any object at all would pass for a type whose fields all have defaults.
        if not fields or fields & value.keys() or found == [{}]:
            return result
        problems.append(f"it has none of the fields {', '.join(fields)}")
    raise ValueError(problems[0] if problems else "it holds no complete, valid JSON")


def _json_in(text: str) -> Iterator[Any]:
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            position = max(error.pos, opening.end())  # a part of a broken value is no answer
        except (RecursionError, ValueError):
            return
        else:
            yield value
