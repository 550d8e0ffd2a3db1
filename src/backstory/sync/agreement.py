"""What this machine remembers of its last sync. It holds ids and digests, and no remembered text.

Losing it loses nothing, but a record that differs between the two sides is then kept twice.
"""

from contextlib import suppress

import msgspec
from msgspec import Struct

from backstory.lean.files import read_file, write_file
from backstory.normalize.merging import Base


class Agreement(Struct, kw_only=True):
    remote: str  # a digest of its URL
    revision: int = 0
    paired: dict[str, str] | None = None  # the name of each project that the remote has -> ours
    blobs: dict[str, str] = {}  # a file's name -> the id of the blob on which both sides agreed
    bases: dict[str, Base] = {}  # a file's name -> what that held
    sessions: dict[str, tuple[str, str]] = {}  # a file's name -> a stamp of ours, and its blob's id


def read_agreement(path: str, remote: str) -> Agreement:
    with suppress(ValueError):
        agreement = msgspec.json.decode(read_file(path) or b"", type=Agreement)
        if agreement.remote == remote:
            return agreement
    return Agreement(remote=remote)


def write_agreement(path: str, agreement: Agreement) -> None:
    if (data := msgspec.json.encode(agreement)) != read_file(path):
        write_file(path, data, durable=True)
