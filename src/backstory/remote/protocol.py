"""What a server and its client agree on.

`Memory.NAME(**arguments)` is `POST /v1/NAME?bank=BANK` with the arguments as JSON, and a tool is
`POST /v1/tools/NAME`. Both sides take the shapes from the signatures, so a new method needs only a
row in OPERATIONS.
"""

from msgspec import Struct

from backstory.core.errors import (
    BackstoryError,
    Denied,
    InvalidInput,
    NotFound,
    StoreError,
    UnreadableFile,
)
from backstory.core.results import Exported

PREFIX = "/v1"
BYTES = "application/octet-stream"
EXPORT_HEADER = "Backstory-Export"


class ExportFacts(Struct, frozen=True):
    """That header's value, as JSON."""

    bank: str
    exported: Exported


class Operation(Struct, frozen=True, kw_only=True):
    writes: bool = False
    repeatable: bool = True  # whether sending it twice does, and returns, what sending it once does


_READ = Operation()
_WRITE = Operation(writes=True)
_WRITE_ONCE = Operation(writes=True, repeatable=False)

OPERATIONS = {
    "retain": _WRITE,
    "retain_conversation": _WRITE,
    "recall": _READ,
    "expand": _READ,
    "context": _READ,
    "reflect": _READ,
    "reflect_session": _READ,
    "supersede": _WRITE,
    "restore": _WRITE_ONCE,
    "distill": _WRITE,
    "forget": _WRITE_ONCE,
    "status": _READ,
}
TOOLS = {
    "memory_recall": _READ,
    "memory_expand": _READ,
    "memory_reflect": _READ,
    "memory_capture": _WRITE,
    "memory_supersede": _WRITE,
    "memory_status": _READ,
}

STATUSES: dict[type[BackstoryError], int] = {
    Denied: 403,
    NotFound: 404,
    InvalidInput: 422,
    UnreadableFile: 422,
    StoreError: 503,
}


def as_asked(operation: Operation, arguments: dict[str, object]) -> Operation:
    """A reflection that is saved is a write, and a model may word it differently each time."""
    return _WRITE_ONCE if arguments.get("save") else operation
