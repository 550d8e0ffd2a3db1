"""The parts of Claude Code's lines that are read. The decoder passes over all the rest."""

from typing import Any

from msgspec import Raw, Struct

BOOKKEEPING = frozenset(
    {
        *("system", "file-history-snapshot", "file-history-delta", "attribution-snapshot"),
        *("last-prompt", "mode", "permission-mode", "tag", "cost-state", "tools-used"),
        *("agent-name", "agent-color", "agent-setting", "worktree-state", "content-replacement"),
        *("api-request", "api-request-blob", "api-request-route", "api-request-shape"),
        *("call-started", "atis-latch"),
    }
)
_ABSENT = Raw(b"null")


class Block(Struct, gc=False):
    type: str = ""
    text: str | None = None
    id: str = ""
    name: str = ""
    input: Any = None
    tool_use_id: str = ""
    content: Raw = _ABSENT  # most results are never looked at
    is_error: bool | None = None


class Message(Struct, gc=False):
    content: str | list[Block | str | None] | None = None
    model: str | None = None

    @property
    def blocks(self) -> list[Block]:
        parts = self.content if isinstance(self.content, list) else [self.content]
        return [Block("text", p) if isinstance(p, str) else p for p in parts if p]


class Nested(Struct, gc=False):
    message: Message | None = None


class Progress(Struct, rename="camel", gc=False):
    message: Nested | str | None = None
    agent_id: str | None = None


class Attachment(Struct, rename="camel", gc=False):
    type: str = ""
    prompt: Any = None
    origin: Any = None
    is_meta: bool | None = None


class Line(Struct, rename="camel", gc=False):
    type: str = ""
    uuid: str | None = None
    session_id: str | None = None
    timestamp: Any = None
    cwd: str | None = None
    git_branch: str | None = None
    is_sidechain: bool | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    is_api_error_message: bool | None = None
    origin: Any = None
    message: Message | None = None
    tool_use_result: Raw = _ABSENT
    data: Progress | None = None
    attachment: Attachment | None = None
    operation: str | None = None
    content: Any = None
    custom_title: str | None = None
    ai_title: str | None = None
    summary: Any = None
    leaf_uuid: str | None = None
    pr_url: str | None = None
