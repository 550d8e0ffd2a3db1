"""The record files. People add, edit, move and copy them, so each is looked for where it now is."""

import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from backstory.core.errors import UnreadableFile
from backstory.core.ids import note_id, slug
from backstory.core.records import Record
from backstory.core.strings import encodable
from backstory.core.time import from_timestamp
from backstory.local.files import (
    NotText,
    decode,
    make_folder,
    read_file,
    remove,
    rename,
    stamp,
    write_file,
)
from backstory.local.layout import GLOBAL, Layout, folder_name, name_of_folder
from backstory.store.folder import markdown

FILE_BYTES = 10_000_000


class File(Struct, frozen=True):
    path: str  # from the bank's folder
    stamp: str
    id: str | None  # of the record that it holds, or was meant to
    problem: str | None = None


class RecordFiles:
    def __init__(
        self, layout: Layout, is_forgotten: Callable[[str], bool] = lambda _: False
    ) -> None:
        self._layout, self._is_forgotten = layout, is_forgotten
        self._prefix = os.path.join(layout.root, "")
        self.tops = [layout.projects, layout.record_folders(GLOBAL)[-1]]

    def absolute(self, path: str) -> str:
        return self._prefix + path

    def relative(self, path: str) -> str:
        return path.removeprefix(self._prefix)

    def stamps(self, entries: Iterable[os.DirEntry[str]] | None = None) -> dict[str, str]:
        """Every markdown file. This may run before each read, so it is kept tight."""
        found, cut = _markdown_files(entries or walk(self.tops)), len(self._prefix)
        return {path[cut:]: f"{status.st_mtime_ns}-{status.st_size}" for path, status in found}

    def stamp(self, path: str) -> str:
        return stamp(full) if os.path.isfile(full := self.absolute(path)) else ""

    def folders(self, project: str, of_all: Iterable[str] | None = None) -> list[str]:
        """Those in which a new record of the project could appear."""
        tops = self._layout.record_folders(project)
        if of_all is None:
            return [*tops, *(entry.path for entry in walk(tops) if entry.is_dir())]
        inside = tuple(os.path.join(top, "") for top in tops)
        return [*tops, *(path for path in of_all if path.startswith(inside))]

    def read(self, path: str) -> tuple[File, Record | None]:
        full, text = self.absolute(path), ""
        before = stamp(full)
        try:
            if os.path.getsize(full) > FILE_BYTES:
                raise ValueError(f"it is over {FILE_BYTES // 1_000_000} MB")
            if not (text := decode(read_file(full) or b"")).strip():
                return File(path, before, None), None
            record = markdown.parse(
                text,
                project=project_of(path),
                id=self.id_by_place(path),
                modified=from_timestamp(int(os.path.getmtime(full))),
            )
        except NotText as error:
            id = markdown.claimed_id(decode(error.object, "replace")) or self.id_by_place(path)
            return File(path, before, id, f"{full} is not remembered, because {error}."), None
        except (OSError, ValueError) as error:
            problem = f"{full} is not remembered, because {error}. Mend the file."
            return File(path, before, markdown.claimed_id(text), problem), None
        return File(path, before, record.id), record

    def id_by_place(self, path: str) -> str:
        """For a file that gives no id. One that stands where a forgotten one stood is new."""
        id = note_id(path.replace(os.sep, "/"))
        while self._is_forgotten(id):
            id = note_id(id)
        return id

    def set_apart(self, path: str, copy: Record) -> None:
        """Give the copy of a note an id of its own."""
        text = markdown.with_id(self._text(path), note_id(self.id_by_place(path), copy.body))
        write_file(os.path.realpath(self.absolute(path)), text.encode(errors="replace"))

    def write(self, record: Record, before: tuple[File, Record] | None, *, durable: bool) -> File:
        existing = before and (before[1], self._text(before[0].path))
        data = markdown.render(record, existing).encode(errors="replace")

        def put(path: str) -> File:
            write_file(os.path.realpath(self.absolute(path)), data, durable=durable)
            return File(path, stamp(self.absolute(path)), record.id)

        if before is None:
            return put(self._vacant(self._place(record)))
        file, old = before
        if file.path == self._place(record) or file.path != self._place(old):  # or a person's name
            return put(file.path)
        # What decides must change last, so that a crash in between leaves the change to be made
        # again: for the project that is the folder, and for the title the text.
        if record.project != old.project:
            put(file.path)
        path = self._vacant(self._place(record))
        make_folder(os.path.dirname(self.absolute(path)))
        rename(self.absolute(file.path), self.absolute(path))
        return put(path)

    def delete(self, path: str) -> None:
        remove(self.absolute(path))

    def _text(self, path: str) -> str:
        try:
            return decode(read_file(self.absolute(path)) or b"")
        except NotText as error:
            raise UnreadableFile(f"Cannot change {self.absolute(path)}: {error}.") from None

    def _vacant(self, path: str) -> str:
        """A file that no longer gives the record's id is a person's own, whatever its name."""
        while read_file(self.absolute(path)):
            path = f"{path.removesuffix('.md')}-new.md"
        return path

    def _place(self, record: Record) -> str:
        # A note's name has none of its words: the path is kept in more places than the text.
        words = slug(_in_ascii(record.title))[:40].strip("-") if record.type == "gist" else ""
        id = folder_name(record.id)[:100]  # one from another store can be any text
        name = "-".join(filter(None, (f"{record.occurred_at:%Y-%m-%d}", words, id)))
        plural = "summaries" if record.type == "summary" else f"{record.type}s"
        folder = os.path.join(self._layout.project(record.project), plural)
        return self.relative(os.path.join(folder, f"{name}.md"))


def _in_ascii(text: str) -> str:
    """Not every file system or locale can hold more."""
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


def project_of(path: str) -> str:
    """The folder decides, so that moving a file moves the record."""
    top, *rest = path.split(os.sep)
    return name_of_folder(rest[0]) if top == "projects" and len(rest) > 1 else GLOBAL


def _markdown_files(entries: Iterable[os.DirEntry[str]]) -> Iterator[tuple[str, os.stat_result]]:
    for entry in entries:
        try:
            if entry.name[-3:].lower() == ".md" and entry.is_file():
                yield entry.path, entry.stat()
        except OSError:  # gone since the listing
            continue


def walk(tops: list[str]) -> Iterator[os.DirEntry[str]]:
    """It follows a link to a folder, unless that leads back into what it walks."""
    folders, roots = list(tops), [os.path.join(os.path.realpath(top), "") for top in tops]
    while folders:
        try:
            with os.scandir(folders.pop()) as entries:
                for entry in entries:
                    name = entry.name  # one that is not Unicode has no place in the index
                    if name[0] == "." or not (name.isascii() or name == encodable(name)):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(entry.path)
                    elif entry.is_symlink() and os.path.isdir(entry.path):
                        target = os.path.join(os.path.realpath(entry.path), "")
                        if not any(target.startswith(r) or r.startswith(target) for r in roots):
                            roots.append(target)
                            folders.append(entry.path)
                    yield entry
        except OSError:
            continue
