"""The capture policy: who may write, and the secrets, projects and times that are kept out."""

import json
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Protocol

from msgspec.structs import replace

from backstory.core.caller import Caller
from backstory.core.errors import Denied, InvalidInput
from backstory.core.events import Event, Note, Reflect, StatusChanged
from backstory.core.ids import Address
from backstory.core.records import Record
from backstory.core.sessions import Batch, Session, Turn
from backstory.core.settings import Settings
from backstory.core.statuses import StatusChange, Statuses
from backstory.local.files import read_file
from backstory.local.layout import DEFAULT_BANK, GLOBAL, whereabouts
from backstory.local.matching import excluding_entry, mapped_bank
from backstory.local.pauses import Pauses
from backstory.local.projects import Projects
from backstory.local.repository import Checkout, read_checkout
from backstory.privacy.redact import also_redacting, redact

_LONGEST_TURN_SECONDS = 3600
_UNDATED_STATE = ("title", "recap", "pending", "queue")  # words that a reader holds on to


def check_may_write(caller: Caller) -> None:
    if not caller.may_write:
        raise Denied(f"This token may only read the bank {caller.bank!r}. Nothing was changed.")


def check_may_read(own: str | None, project: str) -> None:
    """`own` is the project that an agent keeps to, if there is one."""
    if own and project not in (own, GLOBAL):
        raise Denied(
            f"That is outside this project, {own}. The user can look it up with `backstory`, or "
            "set `agents_read_all_projects = true` in config.toml."
        )


class _Memories(Protocol):
    def record(self, id: str) -> Record | None: ...
    def turns(self, id: str, after: int = 0) -> Iterator[Turn]: ...
    def statuses(self) -> Statuses: ...


def check_agents_change(store: _Memories, own: str | None, change: StatusChange) -> None:
    """An agent supersedes within its project, and the person's words only by their later ones."""
    ids = Address.parse(change.id), Address.parse(change.by or change.id)
    old, new = (store.record(address.base) for address in ids)
    if not (old and new) or (own and {old.project, new.project} != {own}):
        raise Denied("Nothing was changed: an agent changes only this project's memories.")
    if change.change == "closed":
        return
    statuses = store.statuses()
    is_theirs = (old.type == "note" and old.written_by != "agent") or old.is_edited
    if (
        is_theirs
        or old.id in statuses.rules
        or statuses.replaced.get(change.id)
        not in (
            None,
            change.by,
        )
    ):
        raise Denied(
            "Nothing was changed: the user wrote or decided that. Ask them to run "
            "`backstory supersede`."
        )
    said, since = _said_by_person(store, old, ids[0]), _said_by_person(store, new, ids[1])
    if said and not (since and max(since) > max(said)):
        raise Denied(
            "Nothing was changed: the user said that. Give as `by` the later turn in which they "
            "say otherwise, or ask them to run `backstory supersede`."
        )


def check_agents_closing(store: _Memories, own: str | None, thread: str) -> None:
    gist, statuses = store.record(Address.parse(thread).base), store.statuses()
    if not gist or own not in (None, gist.project):
        raise Denied("Nothing was changed: that thread is not of this project.")
    if thread in statuses.threads and thread not in statuses.closed:
        raise Denied("Nothing was changed: the user reopened it, so it is theirs to close.")


def _said_by_person(store: _Memories, record: Record, address: Address) -> list[datetime]:
    """When the person said what the address stands for, or rests on."""
    if record.type == "note":
        return [] if record.written_by == "agent" else [record.latest_at]
    bullets = [b for b in record.bullets() if address.bullet in (None, b.id)]
    cited = [address] if address.turn else [each for b in bullets for each in b.cites if each.turn]
    turns = (next(store.turns(each.base, (each.turn or 1) - 1), None) for each in cited)
    said = [turn.at or record.occurred_at for turn in turns if turn and turn.role == "user"]
    is_theirs = record.kind == "rule" or (record.type == "gist" and address.is_whole)
    return said or [record.occurred_at] * is_theirs


class CapturePolicy:
    def __init__(self, home: str, settings: Settings, projects: Projects) -> None:
        self._home, self._settings, self._projects = home, settings, projects
        self.pauses, self.has_banks = Pauses(home), bool(settings.banks)

    def redacting(self) -> AbstractContextManager[None]:
        return also_redacting(self._settings.redact)

    def redact(self, text: str) -> str:
        with self.redacting():
            return redact(text)

    def excludes(self, checkout: Checkout) -> bool:
        return bool(self._settings.exclude) and self.excludes_project(
            self._projects.identify(checkout, create=False), checkout
        )

    def excludes_project(self, project: str, checkout: Checkout | None = None) -> bool:
        """By its name, or by any folder or remote that it is known to have had."""
        if not (entries := self._settings.exclude):
            return False
        aliases, checkout = self._projects.table.aliases(), checkout or Checkout()
        return excluding_entry(self._home, entries, aliases, project, checkout) is not None

    def mapped_bank(self, checkout: Checkout) -> str | None:
        if not (banks := self._settings.banks):
            return None
        project = self._projects.identify(checkout, create=False)
        return mapped_bank(self._home, banks, self._projects.table.aliases(), project, checkout)

    def bank_of(self, checkout: Checkout) -> str:
        """As the config has it."""
        return self.mapped_bank(checkout) or self._settings.bank or DEFAULT_BANK

    def divide(self, batch: Batch, own: str, *, takes_all: bool) -> tuple[Batch, list[str | None]]:
        """A batch that is fit for any bank, and the bank of each turn, or None for no bank.

        A session keeps to its `own` bank, except for the exchanges that enter an excluded folder,
        or one of another bank. The list's last item is for what is said next.
        """
        if not (batch.moves and (self._settings.exclude or self._settings.banks)):
            return batch, [own] * (len(batch.turns) + 1)
        start = batch.origin.folder or ""
        visited = {at: read_checkout(at) for _, at in batch.moves if at != start}
        excluded = {at for at, checkout in visited.items() if self.excludes(checkout)}
        mapped = {} if takes_all else {at: self.mapped_bank(each) for at, each in visited.items()}

        moves, folder, exchanges = dict(batch.moves), start, [list[str]()]
        for number, turn in enumerate(batch.turns):
            if turn.role == "user":
                exchanges.append([])
            exchanges[-1].append(folder := moves.get(number, folder))
        exchanges[-1].append(moves.get(len(batch.turns), folder))
        banks: list[str | None] = []
        for folders in exchanges:
            entered = next(filter(None, map(mapped.get, folders)), own)
            is_kept = excluded.isdisjoint(folders)
            banks += [(mapped.get(at) or entered) if is_kept else None for at in folders]
        has_crossed = excluded or set(mapped.values()) - {own, None}
        return _without_undated(batch) if has_crossed else batch, banks

    def excludes_folder(self, folder: str | None) -> bool:
        return bool(folder and self._settings.exclude and self.excludes(read_checkout(folder)))

    def check(self, caller: Caller, event: Event) -> None:
        """Refuse a write that this caller may not make. Every event passes here."""
        check_may_write(caller)
        if not caller.is_agent:
            return
        match event:
            case Note(record=record) | Reflect(record=record):
                self._check_agent(caller, record.project)
                if (own := self.project_of(caller)) not in (None, record.project):
                    raise Denied(f"Nothing was kept: an agent saves only in its project, {own}.")
            case StatusChanged():
                self._check_agent(caller, caller.project)

    def project_of(self, caller: Caller) -> str | None:
        if caller.checkout:
            return self._projects.identify(caller.checkout, create=False)
        return caller.project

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
        if caller.checkout and caller.session_id:  # a server stays where its session began
            now_in = read_file(whereabouts(self._home, caller.session_id))
            if now_in is not None and now_in.decode() != self.mapped_bank(caller.checkout):
                raise InvalidInput(
                    "Nothing was kept: this session has moved to a folder that is excluded, or "
                    "that has another bank."
                )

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
        return _without_undated(replace(batch, turns=[turn for turn in kept if turn.at]))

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


def only_of(bank: str, batch: Batch, banks: Sequence[str | None]) -> Batch:
    """One bank's part of what `divide` gave."""
    return replace(
        batch, turns=[t for t, to in zip(batch.turns, banks, strict=False) if to == bank]
    )


def _without_undated(batch: Batch) -> Batch:
    """A title or a recap may sum up the turns that are left out."""
    cursor = batch.cursor
    if cursor:
        state = {k: v for k, v in json.loads(cursor.state).items() if k not in _UNDATED_STATE}
        cursor = replace(cursor, state=json.dumps(state))
    return replace(batch, origin=replace(batch.origin, title=None, recap=None), cursor=cursor)


def _period(at: datetime | None, arrived: float) -> tuple[float, float]:
    """When a turn may have been said: some clients give only the second, or the minute."""
    if at is None:
        return arrived, arrived
    return at.timestamp(), at.timestamp() + (0 if at.microsecond else 1 if at.second else 60)


def _meets(spans: Sequence[tuple[float, float]], first: float, last: float) -> bool:
    return any(start <= last and first <= end for start, end in spans)
