"""A record as a markdown file: YAML frontmatter, which a person may leave out, then the body."""

import io
import json
import re
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import count
from typing import Any

import msgspec

from backstory.core.errors import InvalidInput
from backstory.core.nested import MAX_DEPTH, excess
from backstory.core.records import RECORD_TYPES, Record, title_of
from backstory.core.time import parse_time
from backstory.privacy.redact import redact, redact_within

FRONTMATTER_CHARS = 1_000_000
MAX_ALIASES = 10  # each can double what the frontmatter stands for

_FRONTMATTER = re.compile(r"\s*---[ \t]*\n(.*?)^(?:---|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_ID = re.compile(r"""^id: *["']?([\w.-]+)["']? *$""", re.MULTILINE)
_BARE = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z][\w./-]*", re.ASCII | re.I)
_HINTS = {  # by the words of the parser's complaint
    "duplicate key": "a key is given twice",
    "character '\\t'": "indent with spaces, not tabs",
    "": "a value with a colon or a * needs quotes",
}
_KEYS = frozenset(Record.__struct_encode_fields__)
_TEXT_FIELDS = (
    "id",
    "title",
    "written_by",
    "session_id",
    "client",
    "branch",
    "superseded_by",
    "query",
)
_WORDED_FIELDS = ("title", "written_by", "client", "branch", "query")  # an id must stay as it is


def render(record: Record, before: tuple[Record, str] | None = None) -> str:
    """`before` is the record as it stood and its text, whose comments and extra keys are kept."""
    head = _head(_fields(record))
    if before and (found := _FRONTMATTER.match(before[1])):
        old = _fields(before[0])
        if found[1] != _head(old) and isinstance(_load(found[1]), dict):
            head = _amend(found[1], old, _fields(record))
    return f"---\n{head}---\n\n{record.body}\n"


def parse(text: str, *, project: str, id: str, modified: datetime) -> Record:
    """The keywords stand in for what the file leaves out. Raises ValueError with the reason."""
    found = _FRONTMATTER.match(text)
    given = _load(found[1]) if found else {}
    if found and isinstance(given, dict):
        text = text[found.end() :]
    else:  # only a ruled line, with prose below it
        given = {}
    body = redact(text.lstrip("\n").rstrip())
    given = {key: value for key, value in given.items() if value not in (None, "")}
    fields = given | {key: str(given[key]) for key in _TEXT_FIELDS if key in given}
    fields |= {key: redact(fields[key]) for key in _WORDED_FIELDS if key in given}
    # As metadata, a person's own keys go along in an export or a sync, and can be forgotten.
    own = {key: value for key, value in given.items() if key not in _KEYS}
    metadata = given.get("metadata", {})
    fields["metadata"] = redact_within(own | metadata if isinstance(metadata, dict) else metadata)
    for key in ("occurred_at", "updated_at"):
        if key in given:
            fields[key] = _instant(key, str(given[key]), modified)
    if fields.get("type") not in RECORD_TYPES:
        fields["type"] = "note"
    if re.search(r"[\s:#]", fields.get("id", "")) or not fields.get("id", "").isprintable():
        raise ValueError("its id has a space, a colon or a # in it, or cannot be printed")
    usual = {"id": id, "title": title_of(body), "occurred_at": modified, "written_by": "user"}
    try:
        return msgspec.convert(usual | fields | {"project": project, "body": body}, Record)
    except msgspec.ValidationError as error:
        reason, _, key = str(error).partition(" - at `$.")
        raise ValueError(f"its `{key} cannot be used ({reason[:200]})") from None


def _instant(key: str, text: str, now: datetime) -> datetime:
    with suppress(InvalidInput):
        # The calendar's first and last years overflow when moved to another zone.
        if 1 < (at := parse_time(text, now=now)).year < 9999:
            return at
    raise ValueError(f"its {key}, {text[:40]!r}, is not a date like 2026-03-01 or 2026-03-01T18:00")


def claimed_id(text: str) -> str | None:
    """The id in frontmatter too damaged to parse."""
    found = _ID.search(text[:2000])
    return found[1] if found else None


def with_id(text: str, id: str) -> str:
    return _ID.sub(f"id: {id}", text, count=1)


def _fields(record: Record) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(record, builtin_types=[datetime])
    del fields["body"]
    return fields


def _head(fields: dict[str, Any]) -> str:
    # JSON is YAML, and writing it is a hundred times quicker.
    return "".join(f"{key}: {_value(value)}\n" for key, value in fields.items())


def _value(value: object) -> str:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, str) and _BARE.fullmatch(value):
        return value
    text = json.dumps(value, ensure_ascii=False, default=str)
    return re.sub(
        "[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]", lambda m: f"\\u{ord(m[0]):04x}", text
    )


def _amend(head: str, old: dict[str, Any], new: dict[str, Any]) -> str:
    from ruamel.yaml import YAML

    yaml = YAML()
    yaml.Constructor = _keeping_constructor()
    yaml.preserve_quotes, yaml.width = True, 4096
    document = yaml.load(head) or {}
    old, new = (_with_own_keys(each, set(document) - _KEYS) for each in (old, new))
    for key in (old.keys() - new.keys()) & _KEYS:  # a record that is made anew knows no others
        document.pop(key, None)
    changed = {k: value for k, value in new.items() if k not in document or value != old.get(k)}
    document.update(yaml.load(_head(changed)) or {})
    yaml.dump(document, out := io.StringIO())
    return out.getvalue()


def _with_own_keys(fields: dict[str, Any], keys: set[str]) -> dict[str, Any]:
    """With these keys of the metadata back at the top, where the person wrote them."""
    rest = dict(fields.pop("metadata", {}))
    own = {key: rest.pop(key) for key in keys & rest.keys()}
    return fields | own | ({"metadata": rest} if rest else {})


def _load(head: str) -> object:
    from ruamel.yaml import YAML

    if len(head) > FRONTMATTER_CHARS:
        raise ValueError(f"its frontmatter is over the limit of {FRONTMATTER_CHARS:,} characters")
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor, aliases = _constructor(), count(1)

    def count_alias(node: object) -> object:
        if next(aliases) > MAX_ALIASES:
            raise _TooManyAliases
        return node

    yaml.composer.return_alias = count_alias
    try:
        loaded = yaml.load(head) or {}
        # The metadata lies one level down.
        if not (fault := excess(loaded, FRONTMATTER_CHARS, MAX_DEPTH + 1)):
            # Through JSON, since YAML can also hold bytes and halves of surrogate pairs.
            plain = msgspec.to_builtins(loaded, str_keys=True)
            return msgspec.json.decode(msgspec.json.encode(plain))
    except _TooManyAliases:
        fault = f"has more than {MAX_ALIASES} aliases"
    except RecursionError:
        fault = f"is nested more than {MAX_DEPTH} levels deep"
    except Exception as error:  # a tag's constructor can raise anything
        mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", None) or ""
        hint = next(hint for words, hint in _HINTS.items() if words in problem)
        fault = f"is not valid YAML{f' at line {mark.line + 2}' if mark else ''} ({hint})"
    raise ValueError(f"its frontmatter {fault}")


class _TooManyAliases(Exception):
    pass


@cache
def _constructor() -> type:
    """Leaves what looks like a date as text: it may be a title, and its offset must survive."""
    from ruamel.yaml.constructor import SafeConstructor

    class Constructor(SafeConstructor):
        pass

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
    return Constructor


@cache
def _keeping_constructor() -> type:
    """Keeps comments and quotes, but not a float's spelling, which can change its last digit."""
    from ruamel.yaml.constructor import RoundTripConstructor, SafeConstructor

    class Constructor(RoundTripConstructor):
        pass

    Constructor.add_constructor("tag:yaml.org,2002:float", SafeConstructor.construct_yaml_float)
    return Constructor
