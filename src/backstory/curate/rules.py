"""List the rules that distillation proposes, and accept or decline one."""

from backstory.core import time
from backstory.core.errors import InvalidInput
from backstory.core.events import StatusChanged
from backstory.core.filters import EVERY, Filter
from backstory.core.records import Record
from backstory.core.results import Rule
from backstory.core.statuses import Change, StatusChange
from backstory.home import Home
from backstory.home.bank import Bank
from backstory.local.layout import GLOBAL
from backstory.recall.expand import resolve
from backstory.store import Current, Store


def rules(home: Home, *, bank_id: str | None = None, project: str | None = None) -> list[Rule]:
    """The accepted rules, and then the proposed ones, that hold in a project or in any."""
    place = home.locate(bank_id, project)

    def listing(store: Store) -> list[Rule]:
        found = []
        for record in Current(store).records(Filter(types=("observation",)), EVERY):
            rule = _rule(record, change := store.statuses().rules.get(record.id))
            here = place.project in (None, rule.project) or GLOBAL in (
                rule.accepted_in,
                rule.project,
            )
            if here and (rule.accepted_in or (record.kind == "rule" and not change)):
                found.append(rule)
        return sorted(found, key=lambda rule: (not rule.accepted_in, -rule.sessions))

    return place.bank.read(listing)


def accept_rule(
    home: Home, id: str, *, everywhere: bool = False, bank_id: str | None = None
) -> Rule:
    """Let a rule lead every brief of its project or, with `everywhere`, of all projects."""
    return _change(home.bank(bank_id), id, "accepted", GLOBAL if everywhere else None)


def decline_rule(home: Home, id: str, *, bank_id: str | None = None) -> Rule:
    """Take a rule out of the briefs. It is not proposed again."""
    return _change(home.bank(bank_id), id, "declined", None)


def _change(bank: Bank, id: str, change: Change, holds_in: str | None) -> Rule:
    record = bank.read(lambda store: store.record(resolve(store, id).base))
    if record is None or record.type != "observation":
        raise InvalidInput(f"{id} is no observation. `backstory rules` lists the proposed rules.")
    made = StatusChange(change=change, id=record.id, at=time.now(), by=holds_in)
    bank.submit(StatusChanged(mark=made))
    return _rule(record, made)


def _rule(record: Record, change: StatusChange | None) -> Rule:
    accepted = change and change.change == "accepted"
    return Rule(
        id=record.id,
        text=record.title,
        project=record.project,
        sessions=record.sessions or 0,
        quotes=[bullet.line for bullet in record.bullets("evidence")],
        accepted_in=(change.by or record.project) if change and accepted else None,
    )
