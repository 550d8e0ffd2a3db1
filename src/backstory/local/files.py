"""Small files, written whole or not at all, and readable by their owner alone."""

from __future__ import annotations

import os
import sys
import time

from backstory.local import quick_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, BinaryIO, TypeVar

    T = TypeVar("T")


# Windows refuses to replace or remove a file while a reader or a virus scanner has it open, and
# to open one that is being replaced. These are the waits between tries, in seconds.
SHARING_WAITS = (0.005, 0.02, 0.05, 0.1, 0.3, 0.5) if sys.platform == "win32" else ()


def _patiently(action: Callable[..., T], *arguments: str) -> T:
    for seconds in SHARING_WAITS:
        try:
            return action(*arguments)
        except PermissionError:
            time.sleep(seconds)
    return action(*arguments)


def make_folder(path: str) -> None:
    """Like `os.makedirs`, which would give the mode to the last folder only."""
    if os.path.isdir(path):
        return
    if (parent := os.path.dirname(path)) != path:
        make_folder(parent)
    try:
        os.mkdir(path, 0o700)
    except FileExistsError:
        if not os.path.isdir(path):
            raise NotADirectoryError(20, "a file is in the folder's place", path) from None


def open_private(path: str, *, append: bool = False) -> BinaryIO:
    """Open for reading and writing, creating the file and its folders if need be."""
    make_folder(os.path.dirname(path))
    flags = os.O_RDWR | os.O_CREAT | getattr(os, "O_BINARY", 0) | (os.O_APPEND if append else 0)
    return open(os.open(path, flags, 0o600), "r+b")


def write_file(path: str, data: bytes, *, durable: bool = False) -> None:
    """Replace a file in one step. A `durable` one also survives a power cut."""
    unfinished = os.path.join(os.path.dirname(path), f".{os.urandom(6).hex()}.tmp")
    try:
        with open_private(unfinished) as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        rename(unfinished, path)
    except BaseException:
        remove(unfinished)
        raise
    if durable:
        _sync_folder(os.path.dirname(path))


def _sync_folder(path: str) -> None:
    """A new name is on the disk only once its folder is."""
    try:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError:  # Windows and some network file systems have no such thing
        pass


def rename(path: str, new_path: str) -> None:
    _patiently(os.replace, path, new_path)


def is_unfinished(name: str) -> bool:
    """Whether `write_file` left this behind when it was cut short."""
    return name.startswith(".") and name.endswith(".tmp") and len(name) == 17


def read_file(path: str) -> bytes | None:
    try:
        return _patiently(_read, path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def _read(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def read_json(path: str) -> dict[str, Any]:
    """One of our own small files; empty if it is missing or damaged."""
    try:
        value = quick_json.first_value((read_file(path) or b"{}").decode())
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}


def remove(path: str) -> None:
    try:  # noqa: SIM105 (contextlib is slow to import)
        _patiently(os.unlink, path)
    except (FileNotFoundError, NotADirectoryError):
        pass


def names_in(folder: str, suffix: str = "") -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if name.endswith(suffix))
    except (FileNotFoundError, NotADirectoryError):
        return []


def modified_at(path: str) -> float:
    """0 for a file that is gone."""
    try:
        return os.path.getmtime(path)
    except (FileNotFoundError, NotADirectoryError):
        return 0


def stamp(path: str) -> str:
    """A value that changes whenever the file, or the folder's listing, does."""
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_mtime_ns}-{status.st_size}"


class NotText(UnicodeDecodeError):
    def __str__(self) -> str:
        line = self.object.count(b"\n", 0, self.start) + 1
        return f"line {line} is not UTF-8; save it as UTF-8"


def decode(data: bytes, errors: str = "strict") -> str:
    """The text of what a person saved: UTF-8 or UTF-16, with any line ending. Raises NotText.

    Other `errors` are only for looking into a file, never for text that is kept.
    """
    import json  # slow to import

    try:
        text = data.decode(json.detect_encoding(data), errors)
    except UnicodeDecodeError as error:
        raise NotText(*error.args) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_output(data: bytes | bytearray) -> str:
    """The text of what a program wrote, which no one can save again. A bad byte costs itself."""
    return data.decode(errors="replace")
