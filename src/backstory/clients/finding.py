"""Choose the files of an import, and tell which must wait for others."""

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from backstory.clients import chat_exports, refusals
from backstory.clients.entries import TranscriptFile

_SUFFIXES = (".jsonl", ".ndjson", ".json", ".zip", ".vtt", ".srt")  # the last two, to be refused
# What the chat apps put beside the conversations of an export.
_COMPANION = re.compile(
    r"(?:users?|user_settings|projects|memories|sora|shopping|group_chats|library_files"
    r"|message_feedback|model_comparisons|shared_conversations|(?:export_)?manifest"
    r"|conversation_asset_file_names)\.json"
)
_FORKED = re.compile(r'"(?:forked_from_id": ?"|forkedFrom": ?\{)')
_SESSION = re.compile(r'"sessionId": ?"([0-9a-f-]{36})"')
_HEAD = 1 << 16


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
        return bool(refusals.kind_of(_head(path, refusals.HEAD)))
    return suffix in _SUFFIXES or path.match("opencode*.db")


def is_fork(path: Path) -> bool:
    """Whether a transcript says that it is one, or opens under another session's id."""
    head = _head(path, _HEAD)
    opening = _SESSION.search(head)
    return bool(_FORKED.search(head) or (opening and opening[1] not in path.name))


def _head(path: Path, size: int) -> str:
    try:
        if not path.is_file():  # opening a pipe would wait for ever
            return ""
        with path.open("rb") as file:
            return TranscriptFile(file).head(size)
    except OSError:
        return ""
