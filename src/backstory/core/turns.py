"""A session as the archive keeps it: a sequence of turns, whatever the client."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

Role = Literal["user", "assistant", "tool"]

Via = Literal[
    "command",  # user: a slash command with its arguments, as typed
    "rejection",  # user: the reason given for refusing a tool call
    "answer",  # user: the reply to a question that the agent put through a tool
    "interruption",  # user: stopped the agent; the text is empty
    "plan",  # assistant: a plan put up for approval; user: a plan pasted as the prompt
    "subagent",  # assistant: a subagent's report; tool: a call that a subagent made
    "forgotten",  # assistant, whoever spoke: an empty turn, so that the others keep their numbers
]


class Artefact(Struct, frozen=True, omit_defaults=True):
    """Something that a successful tool call made or changed."""

    kind: Literal["file", "branch", "commit", "push", "pr"]
    name: str  # a path, a branch (for a push too), a short hash or a PR's number
    note: str = ""  # a commit's subject or a PR's URL


class Call(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What is kept of a tool call. Its command or target is the text of its turn."""

    name: str  # the client's own name for the tool
    action: Literal["run", "edit", "read", "web", "memory", "other"]
    outcome: Literal["ok", "failed", "rejected"] = "ok"
    error: str = ""  # a short excerpt
    artefacts: tuple[Artefact, ...] = ()

    @property
    def reads_memory(self) -> bool:
        """Whether what the agent says next may only echo a memory."""
        return self.action == "memory" and "capture" not in self.name


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that a person or an assistant said, or one finished tool call."""

    number: int = 0  # from 1 in each session; the normalizer assigns it
    role: Role
    text: str
    at: datetime | None = None
    speaker: str | None = None  # a name, in conversations that have them
    via: Via | None = None  # None for an ordinary message
    call: Call | None = None

    def __post_init__(self) -> None:
        if self.at is not None and self.at.tzinfo is None:
            raise ValueError(f"{self.at} has no time zone, so it cannot be ordered")
        if (self.role == "tool") != (self.call is not None):
            raise ValueError("a tool's turn, and no other, has a call")


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a transcript or a hook says about a session, as of its latest turn."""

    session_id: str  # the client's own
    client: str | None = None  # None for a plain conversation
    is_chat: bool = False  # its client is a chat app, not a coding agent
    folder: str | None = None  # where it started
    branch: str | None = None
    remote: str | None = None  # without credentials
    title: str | None = None  # the client's own
    lineage: str | None = None  # shared with its forks, which open with copies of its turns


class Cursor(Struct, frozen=True, kw_only=True):
    """Where reading a transcript stopped, and what its reader must remember to go on."""

    offset: int  # bytes read; always the end of a whole entry
    fingerprint: int  # of the bytes just before the offset, to notice a rewritten file
    reader: str
    state: str  # the reader's own, as JSON; redacted like the turns


class Batch(Struct, frozen=True, kw_only=True):
    """Consecutive turns of one session, redacted and ready for the archive."""

    origin: Origin
    turns: list[Turn]
    from_start: bool  # read from the session's beginning, so some may be archived already
    cursor: Cursor | None = None  # None where a format is always read whole
    skipped: int = 0  # damaged or unknown lines met since the previous batch
    remark: str | None = None  # what the person should know about how the file was read
