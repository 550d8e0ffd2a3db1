"""What a person decides about memories: supersession, threads and rules."""

import re
from typing import TYPE_CHECKING

from msgspec.structs import replace

from backstory.core import time
from backstory.core.errors import InvalidInput, NotFound
from backstory.core.events import StatusChanged
from backstory.core.filters import EVERY, Filter, check_query
from backstory.core.ids import parse_address
from backstory.core.records import sections, split_citation
from backstory.core.results import Expansion, Rule, Superseded, Thread
from backstory.core.statuses import Change, StatusChange
from backstory.core.strings import one_line
from backstory.distill.closing import threads_of
from backstory.distill.operations import distilled_near, refresh_derived
from backstory.local.layout import GLOBAL
from backstory.recall.expand import expand, resolve
from backstory.recall.filters import make_filter
from backstory.store import Store, current

if TYPE_CHECKING:
    from backstory.home.operations import Bank

_REASON_CHARS = 500


class Curator:
    def __init__(self, bank: "Bank") -> None:
        self._bank, self._now = bank, time.now()

    def supersede(self, id: str, by: str, reason: str) -> Superseded:
        reason = self._reason(reason)

        def check(store: Store) -> StatusChange:
            old, new = _supersedable(store, id), expand(store, by)
            if "#" in new.id:
                raise _wrong_part(old)
            chain = store.statuses().chain(new.id)
            if any(old.id in (link, parse_address(link).base) for link in chain):
                raise InvalidInput(
                    f"That would be a cycle: {' → '.join([old.id, *chain])}. "
                    "To go back, undo the earlier one with `backstory supersede ID --undo`."
                )
            # A turn that the replacement quotes as well is still needed.
            quoted = _quoted_turns(old.id, old.text) - _quoted_turns(new.id, new.text) - {new.id}
            turns = tuple(sorted(quoted)) if old.type in ("gist", "observation") else ()
            return StatusChange(
                change="superseded", id=old.id, at=time.now(), by=new.id, turns=turns
            )

        mark = self._bank.read(check)
        self._mark(mark, reason)
        return Superseded(id=mark.id, superseded_by=mark.by, reason=reason)

    def correct(self, id: str, text: str, reason: str) -> Superseded:
        """Supersede by a new note. The checks come first, so that a refusal leaves no note."""
        old = self._bank.read(lambda store: _supersedable(store, id))
        self._reason(reason)
        return self.supersede(old.id, self._bank.retain(text, project=old.project).id, reason)

    def restore(self, id: str) -> Superseded:
        def check(store: Store) -> StatusChange:
            # By the log, since a person may have changed the bullet's words since.
            address = resolve(store, _bullet_quoting(store, id))
            whole = ":".join(filter(None, (address.base, address.bullet)))
            if address.turn or whole not in store.statuses().replaced:
                raise InvalidInput(f"{id} is not superseded, so there is nothing to undo.")
            return StatusChange(change="restored", id=whole, at=time.now())

        self._mark(mark := self._bank.read(check))
        return Superseded(id=mark.id, superseded_by=None, reason=None)

    def threads(self, scope: str | None, project: str | None, *, closed: bool) -> list[Thread]:
        """Newest first."""

        def listing(store: Store) -> list[Thread]:
            where = make_filter(store, self._now, scope=scope, project=project, types=["gist"])
            statuses = store.statuses()
            return [
                Thread(
                    id=thread.id,
                    text=thread.text,
                    project=gist.project,
                    branch=gist.branch,
                    occurred_at=thread.at,
                    closed_by=(statuses.threads[thread.id].by or "hand") if closed else None,
                )
                for gist in store.search.records(replace(where, superseded=False), EVERY)
                for thread in threads_of(gist)
                if thread.id not in statuses.replaced and (thread.id in statuses.closed) == closed
            ]

        return self._bank.read(listing)

    def mark_thread(self, id: str, change: Change) -> str:
        """`id` is the bullet's, or its turn's as the brief gives it."""

        def find(store: Store) -> str:
            address = resolve(store, id)
            gist = store.record(address.base)
            found = [
                thread.id
                for thread in (threads_of(gist) if gist else ())
                if address.bullet in (None, parse_address(thread.id).bullet)
                and address.turn in (None, split_citation(thread.text)[1])
            ]
            if len(found) != 1:
                what = f"could be {' or '.join(found)}" if found else "is no thread"
                raise NotFound(f"{id} {what}. `backstory threads` lists their ids.")
            return found[0]

        whole = self._bank.read(find)
        self._mark(StatusChange(change=change, id=whole, at=time.now()))
        return whole

    def rules(self, project: str | None) -> list[Rule]:
        """The accepted and the proposed ones that hold in a project, or in any."""

        def listing(store: Store) -> list[Rule]:
            found = []
            for rule in current(store).search.records(Filter(types=("observation",)), EVERY):
                mark = store.statuses().rules.get(rule.id)
                holds_in = (mark.by or rule.project) if mark and mark.change == "accepted" else None
                here = project in (None, rule.project) or GLOBAL in (holds_in, rule.project)
                if here and (holds_in or (rule.kind == "rule" and not mark)):
                    evidence = sections(rule.body).get("evidence")
                    found.append(
                        Rule(
                            id=rule.id,
                            text=rule.title,
                            project=rule.project,
                            sessions=rule.sessions or 0,
                            quotes=evidence.bullets if evidence else [],
                            accepted_in=holds_in,
                        )
                    )
            return sorted(found, key=lambda rule: (not rule.accepted_in, -rule.sessions))

        return self._bank.read(listing)

    def mark_rule(self, id: str, change: Change, *, everywhere: bool = False) -> str:
        rule = self._bank.read(lambda store: expand(store, id))
        if rule.type != "observation":
            raise InvalidInput(
                f"{id} is no observation. `backstory rules` lists the proposed rules."
            )
        whole = parse_address(rule.id).base
        self._mark(
            StatusChange(change=change, id=whole, at=time.now(), by=GLOBAL if everywhere else None)
        )
        return whole

    def _reason(self, given: str) -> str:
        if reason := one_line(self._bank.policy.redact(check_query(given)), _REASON_CHARS):
            return reason
        raise InvalidInput("Give a reason, so that no one tries the old way again.")

    def _mark(self, mark: StatusChange, reason: str = "") -> None:
        self._bank.submit(StatusChanged(mark=mark, reason=reason))
        if mark.change in ("superseded", "restored"):
            refresh_derived(self._bank, distilled_near(self._bank, mark.id))


def _supersedable(store: Store, id: str) -> Expansion:
    old = expand(store, _bullet_quoting(store, id))
    if old.type == "turn" or "#" in old.id:
        raise _wrong_part(old)
    return old


def _wrong_part(old: Expansion) -> InvalidInput:
    return InvalidInput(
        "Only a record or a bullet can be superseded, by one of those or by a turn. "
        f"`backstory show {parse_address(old.id).base}` lists the bullets' ids."
    )


def _bullet_quoting(store: Store, id: str) -> str:
    """A gist's lines end with their turns, so a turn stands for the one bullet that quotes it."""
    address = resolve(store, id)
    if address.turn is None:
        return id
    bullets = expand(store, address.base).bullets
    found = [each for each, text in bullets.items() if split_citation(text)[1] == address.turn]
    return found[0] if len(found) == 1 else id


def _quoted_turns(id: str, text: str) -> set[str]:
    address = parse_address(id)
    lines = text.split("\n")[: 1 if address.bullet else None] if not address.turn else []
    own = {f"{address.base}:t{turn}" for _, turn in map(split_citation, lines) if turn}
    return own.union(*(re.findall(r"\[(\w+:t\d+)\]$", line) for line in lines))
