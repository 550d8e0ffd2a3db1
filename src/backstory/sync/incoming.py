"""A bundle's sessions and records as this bank may keep them: redacted, and less the forgotten."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from backstory.core.records import Record
from backstory.core.sessions import Session, Tombstone, Turn
from backstory.forget.plan import ForgetPlan, plan_among
from backstory.privacy.redact import redact, redact_within
from backstory.store import Store
from backstory.store.tombstone_filter import resealed
from backstory.sync.bundle import RECORDS, SESSIONS, Bundle, Damaged, session_name

T = TypeVar("T")


class IncomingBundle:
    def __init__(
        self, store: Store, bundle: Bundle, files: Sequence[str], names: Mapping[str, str]
    ) -> None:
        """`names` gives our name for each of their projects."""
        self._store, self._bundle, self._files, self._names = store, bundle, files, names
        self._plan = ForgetPlan()
        self.damaged: dict[str, str] = {}  # a file's name -> how
        # Those of which redaction alone has taken something.
        self.redacted_sessions: set[str] = set()
        self.redacted_records: set[str] = set()

    def forget(self, ours: Sequence[Tombstone], theirs: Sequence[Tombstone]) -> None:
        """Those that only one store has met. Filtering alone would let a summary quote on."""
        if both := [*ours, *theirs]:
            records, sessions = list(self.records()), (session for session, _ in self.sessions())
            met = {tombstone.id for tombstone in theirs}
            self._plan = plan_among(self._store, both, records, sessions, self._turns, met)

    def sessions(self) -> Iterator[tuple[Session, list[Turn]]]:
        return filter(None, (self.session(name) for name in self._under(SESSIONS)))

    def session(self, name: str) -> tuple[Session, list[Turn]] | None:
        if (found := self._read(self._bundle.session, name)) is None:
            return None
        session, turns = found
        return replace(session, project=self._names.get(session.project, session.project)), turns

    def records(self) -> Iterator[Record]:
        for name in self._under(RECORDS):
            if record := self._read(self._bundle.record, name):
                yield replace(record, project=self._names.get(record.project, record.project))

    def kept_session(
        self, id: str, session: Session, turns: list[Turn]
    ) -> tuple[Session, list[Turn]]:
        """The tombstone filter is left to the writer, which knows the latest tombstones."""
        known = set(self._store.turns(id))
        title, recap = session.origin.title, session.origin.recap
        origin = replace(
            session.origin, title=title and redact(title), recap=recap and redact(recap)
        )
        kept = replace(session, origin=origin, metadata=redact_within(session.metadata))
        rest = [turn if turn in known else _redacted_turn(turn) for turn in turns]
        self.redacted_sessions.update([id] if (kept, rest) != (session, turns) else [])
        return kept, rest

    def kept_record(self, record: Record) -> Record | None:
        rest = self._plan.records.get(record.id, (record, record))[1]
        if rest is None or self._plan.is_written_anew(record.id):
            return None
        kept = _redacted(rest)
        self.redacted_records.update([record.id] if kept != rest == record else [])
        return kept

    def _turns(self, id: str) -> list[Turn]:
        found = self.session(session_name(id))
        return found[1] if found else []

    def _under(self, folder: str) -> list[str]:
        return [name for name in self._files if name.startswith(folder)]

    def _read(self, read: Callable[[str], T], name: str) -> T | None:
        try:
            return read(name)
        except Damaged as error:
            self.damaged[name] = str(error)
            return None


def _redacted_turn(turn: Turn) -> Turn:
    call = turn.call
    if call and (call.error or call.artefacts):
        made = (replace(a, name=redact(a.name), note=redact(a.note)) for a in call.artefacts)
        call = replace(call, error=redact(call.error), artefacts=tuple(made))
    return replace(turn, text=redact(turn.text), call=call)


def _redacted(record: Record) -> Record:
    texts: dict[str, Any] = {"title": record.title, "body": record.body, "query": record.query}
    rest = replace(
        record,
        **{name: text and redact(text) for name, text in texts.items()},
        supersedes={id: redact(reason) for id, reason in record.supersedes.items()},
        metadata=redact_within(msgspec.to_builtins(record.metadata)),
    )
    return resealed(rest, record)
