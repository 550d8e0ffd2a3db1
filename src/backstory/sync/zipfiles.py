"""An export: a bundle in a zip file. It is read in place, and never unpacked."""

import os
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from backstory.core.errors import InvalidInput, UnreadableFile
from backstory.local.files import open_private, remove
from backstory.sync.bundle import FILE_BYTES, MANIFEST, Bundle

# Real banks shrink to about a fifth.
_SWELLING, _ALWAYS_ALLOWED_BYTES = 100, 100_000_000
_FIRST_NAME = 30  # where in a zip its first file's name stands
_CURE = "Nothing was imported from it. Copy it again, or make another with `backstory export`."


def is_export(path: Path) -> bool:
    """By its first bytes, so that one that was cut off is still known for what it is."""
    if path.is_dir():
        return (path / MANIFEST).is_file() and (path / "projects.json").is_file()
    if not path.is_file():  # a pipe can be read only once
        return False
    with suppress(OSError, BadZipFile, ValueError, NotImplementedError), path.open("rb") as file:
        head = file.read(_FIRST_NAME + len(MANIFEST))
        return head.startswith(b"PK") and (
            head.endswith(MANIFEST.encode()) or MANIFEST in ZipFile(file).namelist()
        )
    return False


def write_export(path: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Whole or not at all. The manifest comes first among the files."""
    if path.exists() and not (path.is_file() and (is_export(path) or not path.stat().st_size)):
        raise InvalidInput(f"{path} exists, and is no export. Give another name.")
    unfinished = str(path.with_name(f".{os.urandom(6).hex()}.tmp"))
    try:
        with open_private(unfinished) as file:
            with ZipFile(file, "w", ZIP_DEFLATED) as export:
                for name, data in files:
                    export.writestr(name, data)
            file.flush()
            os.fsync(file.fileno())
        os.replace(unfinished, path)
    except OSError as error:
        raise InvalidInput(f"Cannot write {path}: {error.strerror}. Give another place.") from None
    finally:
        with suppress(OSError):
            remove(unfinished)


@contextmanager
def open_export(path: Path) -> Iterator[Bundle]:
    """The zip, or a folder that it was unpacked into."""
    if path.is_dir():
        files = (file for file in path.rglob("*") if file.is_file() and not file.is_symlink())
        names = {file.relative_to(path).as_posix() for file in files}
        yield Bundle(str(path), names, lambda name: (path / name).read_bytes())
        return
    with _unzipping(path):
        export = ZipFile(path)

    def read(name: str) -> bytes:
        with _unzipping(path), export.open(name) as file:
            return file.read(export.getinfo(name).file_size + 1)  # whatever it really swells to

    with export:
        _check(path, export)
        yield Bundle(str(path), {name for name in export.namelist() if name[-1:] != "/"}, read)


def unpacked_sizes(path: Path) -> list[int]:
    with _unzipping(path), ZipFile(path) as export:
        return [member.file_size for member in export.infolist()]


def _check(path: Path, export: ZipFile) -> None:
    members = export.infolist()
    for member in members:
        name = member.filename
        if name.startswith("/") or ".." in name.split("/") or "\\" in name or ":" in name:
            raise UnreadableFile(
                f"{path} holds {name[:80]!r}, a name that reaches outside it. "
                "backstory writes none such, so nothing was imported from it."
            )
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) or member.flag_bits & 1:
            raise UnreadableFile(
                f"{path} is encrypted, or packed in an unusual way. Unzip it and import the folder."
            )
    sizes = [member.file_size for member in members]
    allowed = _ALWAYS_ALLOWED_BYTES + _SWELLING * path.stat().st_size
    if sum(sizes) > allowed or max(sizes, default=0) > FILE_BYTES:
        raise UnreadableFile(
            f"{path} would unpack to {sum(sizes) // 1_000_000:,} MB, far more than an export of "
            "its size does, so nothing was imported from it. If you trust it, unzip it and "
            "import the folder."
        )


@contextmanager
def _unzipping(path: Path) -> Iterator[None]:
    try:
        yield
    except (BadZipFile, zlib.error, EOFError, ValueError, NotImplementedError, OSError):
        raise UnreadableFile(f"The export {path} is cut off or damaged. {_CURE}") from None
