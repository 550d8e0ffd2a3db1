"""A session as the archive keeps it: its turns, whatever the client, and what is known of it."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct

Role = Literal["user", "assistant", "tool"]

Via = Literal[
    "command",  # user: a slash command with its arguments, as typed
    "rejection",  # user: the reason given for refusing a tool call
    "answer",  # user: the reply to a question that the agent put through a tool
    "interruption",  # user: stopped the agent; the text is empty
    "plan",  # assistant: a plan put up for approval; user: a plan pasted as the prompt
    "subagent",  # assistant: a subagent's report; tool: a call that a subagent made
    "context",  # assistant: sent in the person's name but not typed, as a hook's feedback is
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

    number: int = 0  # from 1 in each session; the writer assigns it
    role: Role
    text: str
    at: datetime | None = None
    speaker: str | None = None  # a name, in conversations that have them
    via: Via | None = None  # None for an ordinary message
    call: Call | None = None
    rewound: bool = False  # the person went back to before it

    def __post_init__(self) -> None:
        if self.at is not None and self.at.tzinfo is None:
            raise ValueError(f"{self.at} has no time zone, so it cannot be ordered")
        if (self.role == "tool") != (self.call is not None):
            raise ValueError("a tool's turn, and no other, has a call")

    @property
    def stands(self) -> bool:
        """Whether it is part of the conversation, from which conclusions may be drawn."""
        return not self.rewound and self.via != "context"

    @property
    def words(self) -> tuple[str, str, str]:
        """Who said what. Context keeps the role under which its transcript has it."""
        if self.via == "context":
            return "user", "", self.text.strip()
        return self.role, self.speaker or "", self.text.strip()


def context_turn(text: str, at: datetime | None) -> Turn:
    return Turn(role="assistant", speaker="context", via="context", text=text, at=at)


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a transcript or a hook says about a session, as of its latest turn."""

    session_id: str  # the client's own
    client: str | None = None  # None for a plain conversation
    is_chat: bool = False  # its client is a chat app, not a coding agent
    folder: str | None = None  # where it started
    branch: str | None = None
    remote: str | None = None  # without credentials
    title: str | None = None  # the client's own
    recap: str | None = None  # the client's own latest summary of it
    recap_at: datetime | None = None  # of the latest that was written for a person who was away
    lineage: str | None = None  # shared with its forks, which open with copies of its turns
    parent: str | None = None  # the short id of the session that holds the last of those copies
    automated: bool = False  # a schedule, a script or an agent started it, and no person joined in

    @property
    def is_app(self) -> bool:
        """Whether it is a chat app's or a plain conversation, and not a coding agent's."""
        return self.is_chat or not self.client


class Rewind(Struct, frozen=True):
    """The person went back to before a turn, which an earlier reading may have archived."""

    checksum: int  # of that turn's text
    at: datetime | None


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
    # Each folder that it has moved to, after so many of these turns. Earlier moves come at 0.
    moves: tuple[tuple[int, str], ...] = ()
    rewinds: tuple[Rewind, ...] = ()
    lacks_rewound: bool = False  # of a whole reading, in a format that deletes what is rewound
    is_unnamed: bool = False  # its file gives the session no id, so the origin's is made up
    skipped: int = 0  # damaged or unknown lines met since the previous batch
    remark: str | None = None  # what the person should know about how the file was read


class Session(Struct, frozen=True, kw_only=True, omit_defaults=True):
    origin: Origin
    project: str
    started_at: datetime
    updated_at: datetime
    turns: int = 0
    inherited: int = 0  # leading turns of its transcript that belong to the session it forked
    stopped: bool = False  # until then, its gist is written with the pre_compact template
    in_parts: bool = False  # a program has sent it a part at a time
    live: bool = False  # hooks have reported it, but not its end
    metadata: dict[str, Any] = {}

    @property
    def id(self) -> str:
        return self.origin.session_id


class OpenSession(Struct, frozen=True):
    """One that a hook has seen start or go on, and not end."""

    project: str
    event: dict[str, Any]  # its client, id, checkout and transcript, as a Progress event has them


class Bookmark(Struct, kw_only=True):
    """How far one transcript has been read into the archive."""

    session_id: str
    cursor: Cursor | None = None
    read: int = 0  # turns that the transcript has given
    archived: int = 0  # turns that the archive held when this was last brought up to date
    ahead: list[str] = []  # digests of archived turns that the transcript has yet to give


class Tombstone(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The mark of something forgotten. It holds no remembered text: digests are salted."""

    id: str  # a record's or a bullet's; for words of a turn, its session's and a random part
    at: datetime
    kind: Literal["id", "text", "project", "bank", "clock"] = "id"  # the last: another is misdated
    until: datetime | None = None  # it covers what began by then, or a session's turns up to then
    seen: datetime | None = None  # the latest time in the store, should `until` prove wrong
    holders: tuple[str, ...] = ()  # the ids that a text's covers, whatever their times
    lineage: str | None = None  # a digest of a session's
    digest: str | None = None  # of a turn's words, of the text, or of the project's name
    sentences: tuple[str, ...] = ()  # digests, where only those of a turn go
    turns: tuple[str, ...] = ()  # short digests of a session's, to tell where a fork leaves it
    title: bool = False  # the client's title or recap of the session tells of the words
    length: int = 0  # with the checksum, it finds the few places where the text could stand
    checksum: int = 0


class Delivery(Struct, frozen=True):
    """Something that a session was given unasked: its brief, or a reminder."""

    at: datetime
    why: str
    text: str
