"""Add turns to a session."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from backstory.core.sessions import Session
from backstory.core.turns import Origin, Turn


class Arrival(Struct, frozen=True, kw_only=True):
    """The circumstances in which turns reach the normalizer."""

    project: str
    at: datetime  # for turns that carry no time
    branch: str | None = None  # as a hook saw it, which is surer than the transcript
    stopped: bool = True
    live: bool | None = None  # None leaves it as it was
    metadata: dict[str, Any] = {}


def extend(
    session: Session | None,
    origin: Origin,
    turns: Sequence[Turn],
    arrival: Arrival,
    inherited: int = 0,
) -> tuple[Session, list[Turn]]:
    """The session as it is with these turns, and the turns, numbered and each with a time."""
    at = next((turn.at for turn in turns if turn.at), arrival.at)
    session = session or Session(
        origin=origin, project=arrival.project, started_at=at, updated_at=at, inherited=inherited
    )
    numbered, latest = [], session.updated_at
    for number, turn in enumerate(turns, session.turns + 1):
        at = turn.at or at
        latest = max(latest, at)  # times can run backwards
        numbered.append(replace(turn, number=number, at=at))

    # A session keeps its first folder, but takes the latest branch and title.
    known = {key: value for key, value in asdict(session.origin).items() if value}
    fresh = {"title": origin.title, "branch": (arrival.branch or origin.branch) if turns else None}
    session = replace(
        session,
        origin=replace(origin, **known | {key: value for key, value in fresh.items() if value}),
        updated_at=latest,
        turns=session.turns + len(turns),
        stopped=session.stopped or arrival.stopped,
        live=session.live if arrival.live is None else arrival.live,
        metadata=session.metadata | arrival.metadata,
    )
    return session, numbered
