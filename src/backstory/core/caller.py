"""Who asks for an operation, and from where."""

from collections.abc import Callable

from msgspec import Struct

from backstory.local.repository import Checkout

OnProgress = Callable[[str, int, int], None]  # the stage, how much is done, and of how much


class Caller(Struct, frozen=True, kw_only=True):
    """Each way in describes its caller, and decides nothing. The default is a program."""

    checkout: Checkout | None = None  # the working folder, which gives the usual bank and project
    project: str | None = None  # the usual project of a caller without a working folder
    bank: str | None = None  # the only bank that it may use
    may_see: Callable[[str], bool] | None = None  # which banks' names, where it has a token
    session_id: str | None = None  # of the coding session that it runs in
    client: str = ""  # whose brief it asks for, since each loads some things by itself
    is_agent: bool = False  # a model, and not the person
    is_remote: bool = False  # it may learn nothing of this machine, or of the other banks
    may_write: bool = True
    on_progress: OnProgress | None = None
