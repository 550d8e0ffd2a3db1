"""Bring the index up to date with the record files, whoever changed them."""

from collections.abc import Callable, Container, Iterable

from backstory.core.records import Record
from backstory.local.files import stamp
from backstory.store.folder.index import SqliteIndexer
from backstory.store.folder.record_files import File, RecordFiles, id_by_place, project_of


class FileIndexer:
    def __init__(
        self,
        record_files: RecordFiles,
        indexer: SqliteIndexer,
        forgotten: Callable[[], Container[str]],
    ) -> None:
        self._record_files, self._indexer, self._forgotten = record_files, indexer, forgotten
        self.touched: set[str] = set()  # projects whose records have changed

    def changed_paths(self) -> set[str]:
        found, known = self._record_files.stamps(), self._indexer.stamps()
        return set() if found == known else {path for path, _ in found.items() ^ known.items()}

    def take_in(self, paths: Iterable[str]) -> None:
        parsed: dict[str, Record | None] = {}
        ids = set()
        for path in sorted(paths):
            ids.add(self._indexer.drop_file(path))
            self.touched.add(project_of(path))
            if stamp(self._record_files.absolute(path)):
                file, parsed[path] = self._record_files.read(path)
                # A new file where a forgotten one stood is a new note, though its id is the same.
                if file.id in self._forgotten() and file.id != id_by_place(path):
                    problem = (
                        f"{self._record_files.absolute(path)} holds a forgotten record. Delete it."
                    )
                    file = File(path, file.stamp, file.id, problem)
                self._indexer.put_file(file)
                ids.add(file.id)
        for id in sorted(filter(None, ids)):
            if old := self._indexer.record(id):
                self.touched.add(old.project)
            sound = self._sound_file(id)
            if record := sound and (
                parsed.get(sound.path) or self._record_files.read(sound.path)[1]
            ):
                self._indexer.put_record(record)
                self.touched.add(record.project)
            else:
                self._indexer.drop_record(id)

    def record(self, id: str) -> Record | None:
        """As it is on disk this moment, for one who is about to write it."""
        files = self._indexer.files(id)
        self.take_in(f.path for f in files if f.stamp != stamp(self._record_files.absolute(f.path)))
        return self._indexer.record(id)

    def put(self, record: Record, *, durable: bool) -> None:
        old, file = self._indexer.record(record.id), self._sound_file(record.id)
        if old == record or (file is None and self._indexer.files(record.id)):
            return  # a file that a person has broken is theirs to mend, and `status` names it
        written = self._record_files.write(
            record, (file, old) if file and old else None, durable=durable
        )
        if file:
            self._indexer.drop_file(file.path)
        self._indexer.put_file(written)
        self._indexer.put_record(record)
        self.touched.update(each.project for each in (record, old) if each)

    def delete(self, id: str, *, with_turns: bool) -> None:
        self._delete(self._indexer.files(id))
        if with_turns:
            self._indexer.drop_turns(id)
        self._indexer.drop_record(id)

    def delete_copies(self, id: str) -> None:
        """Older ones may still hold what the record has lost."""
        if sound := self._sound_file(id):
            self._delete([file for file in self._indexer.files(id) if file != sound])

    def _delete(self, files: Iterable[File]) -> None:
        for file in files:
            self._record_files.delete(file.path)
            self._indexer.drop_file(file.path)
            self.touched.add(project_of(file.path))

    def paths(self, id: str) -> list[str]:
        return [self._record_files.absolute(file.path) for file in self._indexer.files(id)]

    def _sound_file(self, id: str) -> File | None:
        """Of several copies, the last changed is the record."""
        return next((file for file in self._indexer.files(id) if not file.problem), None)
