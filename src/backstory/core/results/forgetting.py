"""What forget returns."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Loss:
    """A record or a session that `forget` takes, or takes from."""

    id: str
    type: str  # a record's type, or "session" for one with its gist and turns
    title: str | None
    project: str
    turns: int = 0  # how many go


@dataclass(frozen=True, slots=True, kw_only=True)
class Forgotten:
    """What `forget` did, or would do."""

    destroyed: list[Loss]
    trimmed: list[Loss]  # these stay, without what was forgotten
    out_of_reach: list[str]  # where else it may still be
