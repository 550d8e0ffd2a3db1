"""What reflect asks of a language model, whoever provides it."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from backstory.core.errors import BackstoryError

T = TypeVar("T")


class ModelUnavailable(BackstoryError):
    """The model failed, or the daily cap is reached. Callers fall back, and pass on the reason."""


class BadReply(ModelUnavailable):
    """The model answered this input, but not usably. Another input may fare better."""


class NoTools(ModelUnavailable):
    """The model takes no tools. `structured` may still work."""


class Tool(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON Schema


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: dict[str, Any] | None  # None if they were not a JSON object


class Reply(Struct, frozen=True):
    text: str
    calls: tuple[ToolCall, ...] = ()


class ToolResult(Struct, frozen=True):
    call: ToolCall
    text: str


Message = str | Reply | ToolResult  # a string is the user's


class Model(Protocol):
    """Both calls block, and raise ModelUnavailable."""

    @property
    def name(self) -> str:
        """As the user wrote it: PROVIDER:MODEL."""

    @property
    def has_tools(self) -> bool: ...

    @property
    def room(self) -> int:
        """How many characters of input fit in its context, beside a reply."""

    def structured(self, system: str, prompt: str, shape: type[T]) -> T:
        """Its reply as a msgspec type, after at most one repair of malformed output."""

    def converse(
        self,
        system: str,
        messages: Sequence[Message],
        tools: Sequence[Tool],
        require: str | None = None,
    ) -> Reply:
        """One step of a loop of native tool calls. `require` names the tool that it must call."""
