"""What a client remembers by itself, and the markdown in which all of them keep it."""

import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from msgspec import Struct

INDEX = "MEMORY.md"

_FRONTMATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)^---[ \t]*$", re.S | re.M)
_DESCRIPTION = re.compile(r"^description: *(\w.*|[\"'].*)$", re.M)
_SESSION = re.compile(r"^ *originSessionId: *[\"']?([\w-]+)", re.M)
_HEADING = re.compile(r"#+ ")
_MARKER = re.compile(r"\A(?:[-*+]|\d+[.)]) +")
_POINTER = re.compile(r"^\W*\[[^\]]*\]\([^():]+\.md\)|^\W*([\w.-]+\.md)\b")


class ClientMemory(Struct, frozen=True):
    text: str
    # Where it applies: in these folders, or else everywhere, or else in a place that is not known.
    folders: tuple[str, ...] = ()
    everywhere: bool = False
    pooled: bool = False  # it may be drawn from any project's sessions, at any earlier time
    sessions: tuple[str, ...] = ()  # those that it says it was drawn from
    is_file: bool = False  # so it is the same one after an edit; an entry is known by its words
    title: str = ""


# A file, and what makes memories of its text. That raises ValueError if it cannot place them.
MemoryFile = tuple[Path, Callable[[str], Iterable[ClientMemory]]]


def in_memory_folder(
    path: Path, find_folder: Callable[[], str | None] | None, text: str
) -> Iterator[ClientMemory]:
    """A file is one memory, but each entry of the index is one, unless it points to a file.

    Without `find_folder`, all projects share the file.
    """
    folders = tuple(filter(None, [find_folder and find_folder()]))
    if find_folder and not folders:  # so neither can its exclusion
        raise ValueError("the folder that they belong to cannot be told")
    shared = not folders
    if path.name != INDEX:
        head = found[1] if (found := _FRONTMATTER.match(text)) else ""
        title = "".join(_DESCRIPTION.findall(head)[:1]).strip("\"' ")
        body, sessions = _FRONTMATTER.sub("", text).strip(), tuple(_SESSION.findall(head))
        yield ClientMemory(body or title, folders, shared, shared, sessions, True, title)
        return
    for heading, entry in entries(text):
        found = _POINTER.match(entry)
        if not found or (found[1] and not path.with_name(found[1]).exists()):
            yield ClientMemory(entry, folders, shared, shared, title=heading)


def entries(text: str) -> Iterator[tuple[str, str]]:
    """Each paragraph or item of a list, with what is nested in it, and the heading above it."""
    found: list[tuple[str, list[str]]] = [("", [])]
    is_fenced = False
    for line in _FRONTMATTER.sub("", text).split("\n"):
        heading, lines = found[-1]
        is_fence = line.lstrip().startswith(("```", "~~~"))
        is_fenced ^= is_fence
        if is_fenced or is_fence or not line[:1].strip():
            lines += [line] if lines or line.strip() else []
        elif _HEADING.match(line):
            found.append((line.strip("# "), []))
        elif _goes_on(lines, line):
            lines.append(line)
        else:
            found.append((heading, [line]))
    for heading, lines in found:
        entry = "\n".join(lines).strip()
        if re.search(r"\w", entry) and not entry.startswith("<!--"):
            yield heading, _MARKER.sub("", entry)


def _goes_on(lines: list[str], line: str) -> bool:
    """A list stays with the line that introduces it, without which it may say the opposite."""
    if lines and _MARKER.match(line):
        return lines[0].rstrip("* ").endswith(":") and not _MARKER.match(lines[0])
    return bool(lines and lines[-1].strip())
