"""Logs of changes of state. Each machine appends to its own file, so two stores merge by union."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import TypeVar

import msgspec

from backstory.local.files import names_in, open_private, read_file, write_file
from backstory.local.layout import local

T = TypeVar("T")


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
