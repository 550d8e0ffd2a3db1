"""A client's file, read once and replaced in one step; and one value set in config.toml."""

import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tomlkit

from backstory.core.errors import UnreadableFile
from backstory.local.config import config_path
from backstory.local.files import NotText, decode, read_file, write_file
from backstory.setup.documents import Document, JsonDocument, Malformed, TomlDocument
from backstory.setup.receipt import Found

_BOM = "\ufeff"
_BLANK = re.compile(rf"{_BOM}?\s*(\{{\s*\}}\s*)?")


class File(ABC):
    """One file and the edits made to it in memory. Raises UnreadableFile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary: list[str] = []
        with self.blamed():
            self._bytes = _read(path)
            # Not `decode`: clients read only UTF-8, and the mark and line endings must stay.
            self.source = (self._bytes or b"").decode()

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Report what goes wrong inside as a fault of this file."""
        try:
            yield
        except Malformed as error:
            raise UnreadableFile(f"{self.path}, {error}. Correct it") from None
        except UnicodeDecodeError as error:
            raise UnreadableFile(f"{self.path}, {NotText(*error.args)}") from None
        except OSError as error:
            raise UnreadableFile(f"{self.path}: {error.strerror}. Make it readable") from None

    def check_writable(self) -> None:
        target = self.path.resolve()
        folder = next(parent for parent in target.parents if parent.exists())
        if not all(os.access(path, os.W_OK) for path in (target, folder) if path.exists()):
            raise UnreadableFile(f"{self.path} or its folder is read-only. Make it writable")

    @abstractmethod
    def save(self) -> bool:
        """Write the edits. False, with nothing written, if the file changed since it was read."""

    def _replace(self, text: str | None) -> bool:
        if text is None:
            if unchanged := _read(self.path) == self._bytes:
                self.path.unlink()
            return unchanged
        target = self.path.resolve()  # so that a link into the user's dotfiles stays a link
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with _staged(target, text.encode("utf-8")) as draft:
            if unchanged := _read(target) == self._bytes:
                draft.replace(target)
        return unchanged


class SettingsFile(File):
    def __init__(self, path: Path, found: Found, *, trailing_commas: bool) -> None:
        super().__init__(path)
        self.found = found
        self._crlf = 0 < self.source.count("\r\n") == self.source.count("\n")
        text = self.source.removeprefix(_BOM)
        text = text.replace("\r\n", "\n") if self._crlf else text
        with self.blamed():
            self.document: Document = (
                TomlDocument(text)
                if path.suffix == ".toml"
                else JsonDocument(text, found.hollows, trailing_commas=trailing_commas)
            )
        if self._bytes is not None and _BLANK.fullmatch(self.source):
            found.blank = self.source

    def save(self) -> bool:
        text = self.document.text
        if not _BLANK.fullmatch(text):
            text = text.replace("\n", "\r\n") if self._crlf else text
            return self._replace(_BOM + text if self.source.startswith(_BOM) else text)
        if self.found.blank is None and self.path.is_symlink():
            return self._replace(text)
        return self._replace(self.found.blank)


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


@contextmanager
def _staged(target: Path, content: bytes) -> Iterator[Path]:
    """A complete file to rename over `target`, with its mode, or 0600 if there is none yet."""
    handle, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
    draft = Path(name)
    try:
        with open(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        if target.exists():
            shutil.copymode(target, draft)
        yield draft
    finally:
        draft.unlink(missing_ok=True)


def set_setting(home: str, key: str, value: str) -> None:
    path = os.path.realpath(config_path(home))
    document = tomlkit.parse(decode(read_file(path) or b""))
    document[key] = value
    write_file(path, tomlkit.dumps(document).encode())
