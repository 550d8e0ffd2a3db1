"""Read what a team has shared in its repository: one small markdown file for each thing.

The repository may be a stranger's. So little is read, no link is followed, and nothing is stored.
"""

from __future__ import annotations

import os

from backstory.local import quick_json
from backstory.local.files import decode, read_file, read_json, write_file
from backstory.local.layout import tag

FOLDER = ".backstory"
MOST_FILES, MOST_BYTES = 300, 8000

_DECLINED = "declined.json"
_TRIGGERS, _TRIGGER_CHARS = 8, 80


class Shared:
    def __init__(self, name: str, content: str) -> None:
        self.path = f"{FOLDER}/{name}"  # which is its id
        head, ends, body = content.removeprefix("---\n").partition("\n---\n")
        if not (ends and content.startswith("---\n")):
            head, body = "", content
        fields = _fields(head)
        self.kind = "".join(fields.get("kind", ["note"])[:1])
        self.text = " ".join(body.split())
        self.triggers = [each[:_TRIGGER_CHARS] for each in fields.get("triggers", [])[:_TRIGGERS]]
        inside = (f for f in fields.get("files", []) if ".." not in f and not os.path.isabs(f))
        self.files = [file for file in inside if file.isprintable()][:_TRIGGERS]

    @property
    def version(self) -> str:
        """Its path with its present words, so that an edit makes it another."""
        return f"{self.path}@{tag(self.text)}"


def read_shared(checkout: str, problems: list[str] | None = None) -> list[Shared]:
    """All that is in the working tree. `problems` is told of each file that is passed over."""
    folder, found = os.path.join(checkout, FOLDER), []
    problems = [] if problems is None else problems
    if not checkout or not os.path.isdir(folder) or not may_hold_shared(folder):
        return []
    with os.scandir(folder) as entries:
        files = [e for e in entries if e.name.endswith(".md") and e.name.lower() != "readme.md"]
    if len(files) > MOST_FILES:
        problems.append(f"Only the first {MOST_FILES} files of {FOLDER}/ are read.")
    for entry in sorted(files, key=lambda entry: entry.name)[:MOST_FILES]:
        try:
            if not all(char.isalnum() or char in "-_." for char in entry.name):
                raise ValueError("its name may hold only letters, digits, dots and dashes")
            if not entry.is_file(follow_symlinks=False) or entry.stat().st_size > MOST_BYTES:
                raise ValueError(f"it is a link, or over {MOST_BYTES:,} bytes")
            found.append(Shared(entry.name, decode(read_file(entry.path) or b"")))
        except (OSError, ValueError) as error:
            problems.append(f"{FOLDER}/{entry.name} is not read: {error}.")
    return [each for each in found if each.text]


def may_hold_shared(folder: str) -> bool:
    """Not if it leads elsewhere, or is somebody's own store, which has the same name."""
    is_store = os.path.exists(os.path.join(folder, "format"))
    return not is_store and os.path.normcase(os.path.realpath(folder)) == os.path.normcase(folder)


def shared_for(home: str, project: str, checkout: str) -> list[Shared]:
    """Without what this person has declined, or has seen to be no longer true."""
    found = read_shared(checkout)
    left_out = declined(home, project) if found else []
    return [each for each in found if each.path not in left_out and each.version not in left_out]


def declined(home: str, project: str) -> list[str]:
    return list(read_json(os.path.join(home, _DECLINED)).get(project, []))


def set_declined(home: str, project: str, ids: list[str]) -> None:
    """Each is a path, or one version of a file."""
    import json  # slow to import

    path = os.path.join(home, _DECLINED)
    table = read_json(path) | {project: sorted(set(ids))}
    write_file(path, json.dumps(table, indent=2).encode(), durable=True)


def _fields(head: str) -> dict[str, list[str]]:
    """As much of YAML as people write here: a value, or a list in either form."""
    fields: dict[str, list[str]] = {}
    values: list[str] = []
    for line in map(str.strip, head.split("\n")):
        if line.startswith("- "):
            values += _values(line[2:].strip(), is_item=True)
        elif ":" in line:
            key, _, value = line.partition(":")
            fields[key] = values = _values(value.strip(), is_item=False)
    return fields


def _values(text: str, *, is_item: bool) -> list[str]:
    try:
        parsed = quick_json.first_value(text) if text[:1] in '["' else text.strip("'")
    except (ValueError, RecursionError):
        parts = [text] if is_item else text.strip("[]").split(",")
        parsed = [part.strip().strip("'\"") for part in parts]
    return [x for x in (parsed if isinstance(parsed, list) else [parsed]) if x and type(x) is str]
