"""The capture policy: who may write, and the secrets, projects and times that are kept out."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import datetime

from msgspec.structs import replace

from backstory.core.caller import Caller
from backstory.core.errors import Denied, InvalidInput
from backstory.core.events import Event, Note, Reflect, StatusChanged
from backstory.core.sessions import Batch, Session, Turn
from backstory.core.settings import Settings
from backstory.local.config import first_match
from backstory.local.pauses import Pauses
from backstory.local.projects import Projects
from backstory.local.repository import Checkout, read_checkout
from backstory.privacy.redact import also_redacting, redact

_LONGEST_TURN_SECONDS = 3600
_UNDATED_STATE = ("title", "recap", "pending", "queue")  # words that a reader holds on to


def check_may_write(caller: Caller) -> None:
    if not caller.may_write:
        raise Denied(f"This token may only read the bank {caller.bank!r}. Nothing was changed.")


class CapturePolicy:
    def __init__(self, home: str, settings: Settings, projects: Projects) -> None:
        self._settings, self._projects = settings, projects
        self.pauses = Pauses(home)

    def redacting(self) -> AbstractContextManager[None]:
        return also_redacting(self._settings.redact)

    def redact(self, text: str) -> str:
        with self.redacting():
            return redact(text)

    def excludes(self, checkout: Checkout) -> bool:
        if not (entries := self._settings.exclude):
            return False
        project = self._projects.identify(checkout, create=False)
        return first_match(entries, project, checkout) is not None

    def excludes_project(self, project: str) -> bool:
        """By its name, or by any folder that it is known to have had."""
        if not (entries := self._settings.exclude):
            return False
        folders = self._projects.table.aliases().get(project, {}).get("folders", ())
        return any(first_match(entries, project, Checkout(at, at)) for at in ("", *folders))

    def excludes_folder(self, folder: str | None) -> bool:
        return bool(folder and self._settings.exclude and self.excludes(read_checkout(folder)))

    def check(self, caller: Caller, event: Event) -> None:
        """Refuse a write that this caller may not make. Every event passes here."""
        check_may_write(caller)
        match event:
            case Note(record=record) | Reflect(record=record) if caller.is_agent:
                self._check_agent(caller, record.project)
            case StatusChanged() if caller.is_agent:
                self._check_agent(caller, caller.project)

    def _check_agent(self, caller: Caller, project: str | None) -> None:
        """What an agent writes down is capture by another way. A person's own note is not."""
        if self.pauses.since() is not None:
            raise InvalidInput(
                "Nothing was kept: the user has paused capture. They can run `backstory resume`."
            )
        if project and self.excludes_project(project):
            raise InvalidInput(f"Nothing was kept: `exclude` in config.toml covers {project}.")
        if caller.checkout and self.excludes(caller.checkout):
            raise InvalidInput("Nothing was kept: `exclude` in config.toml covers this folder.")

    def outside_pauses(self, batch: Batch, arrived: float) -> Batch:
        """A transcript's batch without what was, or may have been, said during a pause."""
        if not (spans := self.pauses.spans()):
            return batch
        session_id = batch.origin.session_id
        kept = [turn for turn in batch.turns if not _meets(spans, *_period(turn.at, arrived))]
        if len(kept) < len(batch.turns):
            self.pauses.touch(session_id)
        if not self.pauses.touched(session_id):
            return batch
        # Of this session, nothing that lacks a time can be trusted: a title may sum up the pause.
        cursor = batch.cursor
        if cursor:
            state = {k: v for k, v in json.loads(cursor.state).items() if k not in _UNDATED_STATE}
            cursor = replace(cursor, state=json.dumps(state))
        return replace(
            batch,
            origin=replace(batch.origin, title=None, recap=None),
            turns=[turn for turn in kept if turn.at],
            cursor=cursor,
        )

    def of_exchange(self, said: Sequence[Turn], before: Session | None, ended: float) -> list[Turn]:
        """A hook's own words. It reports a prompt when the turn ends, perhaps after a pause has."""
        earliest = max(
            before.updated_at.timestamp() if before else 0, ended - _LONGEST_TURN_SECONDS
        )
        spans = self.pauses.spans()
        if _meets(spans, ended, ended):
            return []
        in_doubt = _meets(spans, earliest, ended)
        return [turn for turn in said if turn.role != "user" or not in_doubt]


def _period(at: datetime | None, arrived: float) -> tuple[float, float]:
    """When a turn may have been said: some clients give only the second, or the minute."""
    if at is None:
        return arrived, arrived
    return at.timestamp(), at.timestamp() + (0 if at.microsecond else 1 if at.second else 60)


def _meets(spans: Sequence[tuple[float, float]], first: float, last: float) -> bool:
    return any(start <= last and first <= end for start, end in spans)
