"""Filters on the metadata that a program gives its memories."""

import json
import operator
from collections.abc import Mapping
from datetime import date
from typing import Any

from backstory.core.errors import InvalidInput
from backstory.core.nested import METADATA_CHARS, excess

_RANGES = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
_FORMS = 'Give a value, a list of values, or a dict of "eq", "in", "gt", "gte", "lt" or "lte".'


def conditions(wanted: Mapping[str, Any] | None) -> dict[str, dict[str, Any]]:
    """A caller's filter, as the operators and operands for each key."""
    if not isinstance(wanted, Mapping | None) or excess(wanted, METADATA_CHARS):
        raise InvalidInput('A metadata filter is a small dict, such as {"topic": "ops"}.')
    try:
        plain = json.loads(json.dumps(dict(wanted or {}), default=_plain, allow_nan=False))
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"A metadata filter must be what JSON can hold: {error}.") from None
    return {key: _tests(key, value) for key, value in plain.items()}


def meets(metadata: Mapping[str, Any], wanted: Mapping[str, Mapping[str, Any]]) -> bool:
    """A list in the metadata passes if one of its items does."""
    for key, tests in wanted.items():
        if key not in metadata:
            return False
        values = [value := metadata[key], *(value if isinstance(value, list) else ())]
        if not any(all(_passes(each, *test) for test in tests.items()) for each in values):
            return False
    return True


def _tests(key: str, value: Any) -> dict[str, Any]:
    if key.startswith("$") or (key in ("AND", "OR", "NOT") and isinstance(value, list)):
        raise InvalidInput(f"A metadata filter has no {key!r}. Each of its keys must hold.")
    if not isinstance(value, dict):
        return {"in": [value, *value]} if isinstance(value, list) else {"eq": value}
    tests = {name.removeprefix("$"): operand for name, operand in value.items()}
    for name, operand in tests.items() or [("", None)]:
        is_range = name in _RANGES and type(operand) in (int, float, str)
        if not (is_range or name == "eq" or (name == "in" and isinstance(operand, list))):
            raise InvalidInput(f"Cannot filter {key!r} by {json.dumps(value):.80}. {_FORMS}")
    return tests


def _passes(value: Any, name: str, operand: Any) -> bool:
    if name not in _RANGES:
        return value in (operand if name == "in" else [operand])
    kinds = (str,) if isinstance(operand, str) else (int, float)
    return type(value) in kinds and bool(_RANGES[name](value, operand))


def _plain(value: object) -> object:
    if isinstance(value, set | frozenset):
        return list(value)
    return value.isoformat() if isinstance(value, date) else str(value)
