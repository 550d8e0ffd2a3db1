"""What a server and its client agree on.

`Memory.NAME(**arguments)` is `POST /v1/NAME?bank=BANK` with the arguments as JSON, and a tool is
`POST /v1/tools/NAME`. Both sides take the shapes from the signatures.
"""

from collections.abc import Callable
from inspect import signature
from typing import Any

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


class Operation(Struct, frozen=True):
    function: Callable[..., Any]
    writes: bool = False
    repeatable: bool = True  # whether sending it twice does, and returns, what sending it once does

    @property
    def is_of_a_bank(self) -> bool:
        return "bank_id" in signature(self.function).parameters


STATUSES: dict[type[BackstoryError], int] = {
    Denied: 403,
    NotFound: 404,
    InvalidInput: 422,
    UnreadableFile: 422,
    StoreError: 503,
}
