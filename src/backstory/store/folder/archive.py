"""What is only appended to: the archive of sessions, and the logs of statuses and tombstones.

A session has `ID.json` with what is known of it and `ID.jsonl` with its turns. Turns are found by
bisection, so only forgetting costs more as a session grows.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import BinaryIO, TypeVar

import msgspec

from backstory.core.ids import gist_id
from backstory.core.passages import Source
from backstory.core.sessions import Origin, Session, Turn
from backstory.local.files import names_in, open_private, read_file, remove, write_file
from backstory.local.layout import folder_name, local

T = TypeVar("T")

_encoder = msgspec.json.Encoder()
_turn = msgspec.json.Decoder(Turn)
_BLOCK = 4096


class Archive:
    def __init__(self, folder: str) -> None:
        self._folder = folder

    def ids(self) -> list[str]:
        return [name.removesuffix(".jsonl") for name in names_in(self._folder, ".jsonl")]

    def session(self, id: str) -> Session | None:
        try:
            session = msgspec.json.decode(read_file(self._path(id, ".json")) or b"", type=Session)
        except ValueError:  # missing or damaged
            return None
        # A crash can fall between the two files, and the turns are the ones to believe.
        return msgspec.structs.replace(session, turns=self.length(id))

    def recovered(self, known: Source) -> Session | None:
        """A session whose header is lost, from its turns and what the index knows of it."""
        if not known.session_id or gist_id(known.session_id) != known.id:
            return None
        if not (times := [turn.at for turn in self.turns(known.id) if turn.at]):
            return None
        return Session(
            origin=Origin(session_id=known.session_id, client=known.client, branch=known.branch),
            project=known.project,
            started_at=times[0],
            updated_at=max(times),
            turns=self.length(known.id),
            stopped=True,
            metadata=known.metadata,
        )

    def problem(self, id: str) -> str:
        """With a session that cannot be recovered."""
        return (
            f"{self._path(id, '.jsonl')} is not remembered, because {id}.json beside it is missing "
            "or damaged. Import the session again, or delete both files."
        )

    def length(self, id: str) -> int:
        try:
            with open(self._path(id, ".jsonl"), "rb") as file:
                end, back = file.seek(0, os.SEEK_END), _BLOCK
                while True:
                    numbers = [turn.number for turn in _turns_from(file, max(end - back, 0))]
                    if numbers or back >= end:
                        return max(numbers, default=0)
                    back *= 8
        except FileNotFoundError:
            return 0

    def turns(self, id: str, after: int = 0) -> Iterator[Turn]:
        try:
            with open(self._path(id, ".jsonl"), "rb") as file:
                low, high = 0, file.seek(0, os.SEEK_END) if after else 0
                while high - low > _BLOCK:
                    middle = (low + high) // 2
                    turn = next(_turns_from(file, middle), None)
                    low, high = (middle, high) if turn and turn.number <= after else (low, middle)
                yield from (turn for turn in _turns_from(file, low) if turn.number > after)
        except FileNotFoundError:
            return

    def append(self, session: Session, turns: Sequence[Turn], *, durable: bool) -> None:
        id = gist_id(session.id)
        write_file(self._path(id, ".json"), _encoder.encode(session) + b"\n", durable=durable)
        if not turns:
            return
        with open_private(self._path(id, ".jsonl")) as file:
            file.truncate(_end_of_whole_lines(file))
            file.seek(0, os.SEEK_END)
            file.write(_encoder.encode_lines(turns))
            if durable:
                file.flush()
                os.fsync(file.fileno())

    def rewrite(self, session: Session, turns: Sequence[Turn]) -> None:
        self.append(session, (), durable=True)
        lines = _encoder.encode_lines(turns)
        write_file(self._path(gist_id(session.id), ".jsonl"), lines, durable=True)

    def delete(self, id: str) -> None:
        remove(self._path(id, ".jsonl"))
        remove(self._path(id, ".json"))

    def _path(self, id: str, suffix: str) -> str:
        return os.path.join(self._folder, folder_name(id) + suffix)


def _turns_from(file: BinaryIO, offset: int) -> Iterator[Turn]:
    """The turns on whole lines that begin after `offset`, or all of them from 0."""
    file.seek(offset)
    if offset:
        file.readline()
    for line in file:
        try:
            if line.endswith(b"\n"):
                yield _turn.decode(line)
        except ValueError:  # a damaged line costs that turn alone
            continue


def _end_of_whole_lines(file: BinaryIO) -> int:
    end = file.seek(0, os.SEEK_END)
    while end:
        start = file.seek(max(end - _BLOCK, 0))
        if (newline := file.read(end - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end = start
    return 0


# Logs. Each machine appends to its own file, so two stores merge by union.


def read_log(folder: str, entry_type: type[T]) -> Iterator[T]:
    decoder = msgspec.json.Decoder(entry_type)
    for name in names_in(folder, ".jsonl"):
        for line in (read_file(os.path.join(folder, name)) or b"").splitlines():
            with suppress(ValueError):  # cut short by a crash, and written again since
                yield decoder.decode(line)


def append_log(folder: str, home: str, entry: object) -> None:
    with open_private(os.path.join(folder, f"{_machine(home)}.jsonl"), append=True) as file:
        if end := file.seek(0, os.SEEK_END):
            file.seek(end - 1)
        mend = b"" if file.read(1) in (b"", b"\n") else b"\n"
        file.write(mend + msgspec.json.encode(entry) + b"\n")
        file.flush()
        os.fsync(file.fileno())


def _machine(home: str) -> str:
    path = local(home, "machine")
    if not (name := read_file(path)):
        write_file(path, name := os.urandom(6).hex().encode())
    return name.decode()
