"""One attempt at a call, as it passes between the wrapper and a provider."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from backstory.core.strings import one_line
from backstory.llm.interface import Message, Reply, Tool
from backstory.privacy.redact import redact


class Request(Struct, frozen=True):
    system: str
    messages: Sequence[Message]
    tools: Sequence[Tool] = ()
    # What the server is asked to enforce. Not all can, so the request must make sense without.
    must_call: bool = False
    schema: dict[str, Any] | None = None


class Response(Struct, frozen=True):
    reply: Reply
    cut: bool = False  # at the token limit
    input_tokens: int = 0  # 0 if none were reported
    output_tokens: int = 0


# passing: it may work if tried again. refused: it may work if less is asked of the server.
# lost: the model may have read the prompt, and charged for it.
Kind = Literal["passing", "refused", "lost", "final"]


class Failure(Exception):
    """`reason` is in our words. `detail` is in the provider's, which may quote the prompt."""

    def __init__(self, kind: Kind, reason: str, detail: str = "", wait: float | None = None):
        super().__init__(reason)
        self.kind, self.reason, self.wait = kind, reason, wait
        self.detail = one_line(redact(detail), 300)


def timed_out(seconds: float) -> Failure:
    return Failure("lost", f"timed out after {seconds:g} s; `llm_timeout_seconds` allows longer")


def too_long(tokens: int, detail: str = "") -> Failure:
    return Failure(
        "final",
        f"found the input too long for its context, taken to be {tokens:,} tokens; "
        "set `llm_context_tokens` to the true size, or below it",
        detail,
    )
