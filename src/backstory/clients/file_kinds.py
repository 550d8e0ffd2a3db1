"""Tell a file by its name and its opening: one to import, a fork, or a kind with no reader."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from backstory.clients import chat_exports, meetings
from backstory.clients.json_entries import TranscriptFile, unpack
from backstory.core.errors import UnreadableFile
from backstory.local.files import decode_output

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".zip", ".vtt", ".srt")
# What the chat apps put beside the conversations of an export.
_COMPANION = re.compile(
    r"(?:users?|user_settings|projects|memories|sora|shopping|group_chats|library_files"
    r"|message_feedback|model_comparisons|shared_conversations|(?:export_)?manifest(?:-.*)?"
    r"|conversation_asset_file_names)\.json"
)
_MANIFEST = re.compile(r'\A\s*[{\[][\s\S]*"(?:data_files|export_url|download_url)"\s*:')
_FORKED = re.compile(r'"(?:forked_from_id": ?"|forkedFrom": ?\{)')
_SESSION = re.compile(r'"sessionId": ?"([0-9a-f-]{36})"')
_FORK_HEAD = 1 << 16

HEAD = 8192  # bytes that are looked at

_CONVERT = (
    'Convert it to the plain format, JSON Lines of {"session", "role", "content", "timestamp", '
    '"speaker"} with a message a line, and import that.'
)
_KNOWN = {
    r"\A(?:%PDF-)": "a PDF",
    r"(?i)\A\s*<(?:!doctype html|html)": "a web page",
    r"(?i)\A[^\n{]{0,200}\brole\"?[,;\t][^\n]{0,200}\bcontent\b": "a table",
}


def files_in(paths: Iterable[Path]) -> Iterator[Path]:
    """A file that is named, whatever it is called; of a folder, those that may be conversations."""
    for path in paths:
        if not path.is_dir():
            yield path
            continue
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = [n for n in subfolders if n not in (".git", "node_modules", "__MACOSX")]
            files = [Path(folder, name) for name in names if not name.startswith("._")]
            if any(map(chat_exports.holds_conversations, files)):
                files = [file for file in files if not _COMPANION.fullmatch(file.name)]
            yield from filter(_is_candidate, files)


def _is_candidate(path: Path) -> bool:
    suffix = path.suffix.lower()
    if suffix == ".txt":
        head = _head(path, HEAD)
        return meetings.is_meeting(head) or bool(kind_of(head))
    return suffix in _SUFFIXES or path.match("opencode*.db") or path.match("rollout-*.jsonl.zst")


def is_fork(path: Path) -> bool:
    """Whether a transcript says that it is one, or opens under another session's id."""
    head = _head(path, _FORK_HEAD)
    opening = _SESSION.search(head)
    return bool(_FORKED.search(head) or (opening and opening[1] not in path.name))


def _head(path: Path, size: int) -> str:
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return ""
        if path.suffix == ".zst":
            return decode_output(next(unpack(path), b"")[:size])
        with path.open("rb") as file:
            return TranscriptFile(file).head(size)
    except OSError:
        return ""


def refuse(path: Path, head: str, readable: list[str]) -> UnreadableFile:
    if _MANIFEST.search(head) or (path.match("manifest-*.json") and "https://" in head):
        return UnreadableFile(
            f"Cannot read {path}: it is the manifest of a Claude.ai export, which holds only "
            "links. Download the zips that it lists, and import the one with the conversations."
        )
    if kind := kind_of(head):
        reason = f"it is {kind}, which backstory has no reader for"
    else:
        reason = f"it is not a transcript or an export of a known client ({', '.join(readable)})"
    return UnreadableFile(f"Cannot read {path}: {reason}. {_CONVERT}")


def kind_of(head: str) -> str | None:
    """What a file that begins with this text seems to be."""
    for pattern, kind in _KNOWN.items():
        if re.search(pattern, head):
            return kind
    return None
