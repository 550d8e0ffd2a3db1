"""How an error is told to a caller. What concerns only the operator goes to the log."""

import logging
from dataclasses import dataclass

from starlette.responses import JSONResponse

from backstory.core.errors import BackstoryError, Denied, InvalidInput, StoreError
from backstory.core.strings import encodable
from backstory.remote.protocol import STATUSES
from backstory.store import NotStored

log = logging.getLogger("backstory")


@dataclass(frozen=True, slots=True)
class Failure:
    """`error` names the class that the Python client raises."""

    error: str
    message: str


class Unidentified(Denied):
    """The request has no token that is in use."""


class TooLarge(InvalidInput):
    def __init__(self, limit: int) -> None:
        super().__init__(f"That is more than the {limit >> 20} MB that the server takes. Split it.")


class TooMany(StoreError):
    def __init__(self, per_minute: int, seconds: int) -> None:
        self.seconds = seconds
        super().__init__(
            f"The server takes {per_minute:,} requests a minute for this token and bank. "
            f"Try again in {seconds} s."
        )


def message_for(error: Exception, home: str) -> str:
    if isinstance(error, TooMany) or not isinstance(error, StoreError | OSError):
        return encodable(str(error).replace(home, "the server's home"))
    log.error("%s", error)
    if isinstance(error, NotStored):
        return "The server could not store that. Its log has the cause."
    return "The server cannot use its store just now. Try again; its log has the cause."


def response_for(error: BackstoryError, home: str) -> JSONResponse:
    kind = next((kind for kind in type(error).__mro__ if kind in STATUSES), StoreError)
    status, headers = STATUSES[kind], {}
    match error:
        case Unidentified():
            status, headers = 401, {"WWW-Authenticate": "Bearer"}
        case TooLarge():
            status = 413
        case TooMany(seconds=seconds):
            status, headers = 429, {"Retry-After": str(seconds)}
        case NotStored():
            status = 500
    return respond(status, kind, message_for(error, home), headers)


def respond(
    status: int, kind: type[BackstoryError], message: str, headers: dict[str, str] | None = None
) -> JSONResponse:
    return JSONResponse({"error": kind.__name__, "message": message}, status, headers)
