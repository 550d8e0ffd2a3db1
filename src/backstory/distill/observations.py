"""Observations: what recurs in a project's sessions, kept as records with their evidence."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import Address, digest
from backstory.core.records import Record, Seal
from backstory.core.strings import shorten
from backstory.distill.session_facts import Check, SessionFacts, Statement
from backstory.distill.statements import Kind, agrees, contradicts

# A statement is compared with the latest groups that have its rarest words, and not with them all.
_RAREST, _LATEST = 3, 20
_WORDINGS = 4

_TITLE, _QUOTED = 200, 12
_COMMANDS = {"test": "Tests", "lint": "Lint", "build": "Build", "typecheck": "Type check"}
_RECENT, _RUNS = 30, 5  # the sessions that decide which command is usual, and those quoted
_WITHDRAWN = "An observation whose evidence is gone"


@dataclass(eq=False, slots=True)
class Group:
    said: dict[str, Statement] = field(default_factory=dict)  # one for each session, oldest first
    wordings: list[Statement] = field(default_factory=list)
    marks: list[str] = field(default_factory=list)
    originals: set[str] = field(default_factory=set)
    successor: "Group | None" = None  # the one that contradicts it

    def add(self, session: str, statement: Statement) -> None:
        self.marks.append(statement.mark)
        if statement.original in self.originals:
            return
        self.originals.add(statement.original)
        if session not in self.said or statement.person > self.said[session].person:
            self.said[session] = statement
        if len(self.wordings) < _WORDINGS and all(
            s.claim != statement.claim for s in self.wordings
        ):
            self.wordings.append(statement)

    def takes(self, new: Statement) -> bool:
        return any(
            agrees(new.claim, old.claim, loosely=_is_wish(new) or _is_wish(old))
            for old in self.wordings
        )

    def yields_to(self, new: Statement) -> bool:
        """The agent can correct a fact, but not what the person wants."""
        allowed = new.person or not any(map(_is_wish, self.wordings))
        return allowed and any(contradicts(new.claim, old.claim) for old in self.wordings)


def groups(session_facts: Sequence[SessionFacts]) -> list[Group]:
    """In the order in which they were first said."""
    said = [(g.id, s) for g in session_facts for s in g.statements]
    said.sort(key=lambda pair: (pair[1].at, pair[0], pair[1].turn))
    counts = Counter(word.lstrip("-") for _, s in said for word in s.claim.words)
    holding: defaultdict[str, list[Group]] = defaultdict(list)
    found: list[Group] = []
    for session, statement in said:
        words = [bare for word in statement.claim.words if counts[bare := word.lstrip("-")] > 1]
        hits = Counter(
            group
            for word in sorted(words, key=counts.__getitem__)[:_RAREST]
            for group in holding[word][-_LATEST:]
        )
        least = 1 + (len(statement.claim.words) > 4 and len(words) > 1)
        near = [group for group, n in hits.most_common() if n >= least and not group.successor]
        outdated = [group for group in near if group.yields_to(statement)]
        home = next((g for g in near if g not in outdated and g.takes(statement)), None)
        if home is None:
            found.append(home := Group())
        known = {word.lstrip("-") for s in home.wordings for word in s.claim.words}
        home.add(session, statement)
        if home.wordings[-1] is statement:
            for word in set(words) - known:
                holding[word].append(home)
        for group in outdated:
            group.successor = home
    return found


def _is_wish(statement: Statement) -> bool:
    return statement.person and statement.kind != "fact"


class _Evidence(NamedTuple):
    at: datetime
    source: str
    words: str


def observe(
    project: str, session_facts: Sequence[SessionFacts], existing: Sequence[Record]
) -> list[Record]:
    """The observations that are new or changed, given all of a project's sessions."""
    before = {record.id: record for record in existing}
    named = _name(project, groups(session_facts), before)
    made = [_stated(project, id, group) for group, id in named.items()]
    made += _commands(project, session_facts, before)
    after = {new.id: _merged(before.get(new.id), new) for new in made}
    for old in existing:
        if old.id not in after and old.written_by == "rules":
            empty = replace(old, title=_WITHDRAWN, body="", sources=(), sessions=0)
            after[old.id] = _merged(old, _sealed(empty, ""))
    # Only fresh evidence supersedes, so that a person can undo it.
    fresh = {id for id, new in after.items() if id not in before or new != before[id]}
    for group, id in named.items():
        heir = named.get(group.successor) if group.successor else None
        if heir in fresh and not after[id].superseded_by:
            after[id] = replace(after[id], superseded_by=heir)
            reasons = after[heir].supersedes | {id: "A later session says otherwise."}
            after[heir] = replace(after[heir], supersedes=reasons)
    return [record for id, record in after.items() if record != before.get(id)]


def _name(project: str, found: list[Group], before: dict[str, Record]) -> dict[Group, str]:
    """An id for each group that deserves a record: that of the record with its evidence, if any."""
    owners = {mark: id for id in sorted(before) for mark in _marks(before[id])}
    named: dict[Group, str] = {}
    taken: set[str] = set()
    heirs: set[Group | None] = set()
    for group in found:
        id = next((o for m in group.marks if (o := owners.get(m)) and o not in taken), None)
        if id is None and (len(group.said) > 1 or group in heirs):
            id = "o" + digest(project, group.marks[0], length=9)
            while id in taken or (id in before and before[id].sources):
                id = "o" + digest(id, length=9)
        if id:
            named[group] = id
            taken.add(id)
            heirs.add(group.successor)
    return named


def _marks(record: Record) -> list[str]:
    return record.seal.of.split() if record.seal else []


def _stated(project: str, id: str, group: Group) -> Record:
    said = list(group.said.values())
    evidence = [
        _Evidence(
            s.at,
            str(Address(session, s.turn)),
            Bullet.quoting("You" if s.person else "Agent", s.text, None).line,
        )
        for session, s in group.said.items()
    ]
    # The clearest is the person's, and says the most without running on.
    clearest = max(
        said,
        key=lambda s: (s.person, len(s.text) <= _TITLE, min(len(s.claim.words), 5), -len(s.text)),
    )
    record = _record(project, id, _kind(said), clearest.text, evidence)
    return _sealed(record, " ".join(s.mark for s in said))


def _kind(said: list[Statement]) -> Kind:
    theirs = [s.kind for s in said if s.person]
    if "rule" in theirs and len(theirs) > 1:
        return "rule"
    kinds = {s.kind for s in said}
    return "preference" if "preference" in kinds else "fact" if kinds == {"fact"} else "convention"


def _commands(
    project: str, session_facts: Sequence[SessionFacts], before: dict[str, Record]
) -> Iterator[Record]:
    """For each kind of check, the command that most of the recent sessions ran."""
    runs: defaultdict[str, list[tuple[SessionFacts, Check]]] = defaultdict(list)
    for facts in sorted(session_facts, key=lambda g: (g.at, g.id)):
        for check in facts.checks:
            runs[check.kind].append((facts, check))
    for kind, label in _COMMANDS.items():
        id = "o" + digest(project, "command", kind, length=9)
        recent = set(list(dict.fromkeys(g.id for g, _ in runs[kind]))[-_RECENT:])
        by_command: defaultdict[str, dict[str, tuple[SessionFacts, Check]]] = defaultdict(dict)
        for facts, check in runs[kind]:
            by_command[check.command][facts.id] = facts, check
        usual = [
            (len(recent.intersection(ran)), -len(command), command)
            for command, ran in by_command.items()
            # Runs at one instant are a fork's copies.
            if len({check.at for _, check in ran.values()}) > (id not in before)
            and any(check.passed or not check.failing for _, check in ran.values())
        ]
        if usual:
            yield _command(project, id, label, list(by_command[max(usual)[2]].values()))


def _command(project: str, id: str, label: str, ran: list[tuple[SessionFacts, Check]]) -> Record:
    command = f"`{ran[0][1].command}`"
    evidence = sorted(
        _Evidence(c.passed[1], g.cite(c.passed[0]), f"{command} passed")
        if c.passed
        else _Evidence(c.at, g.cite(c.turn), f"{command} {'failed' if c.failing else 'ran'}")
        for g, c in ran
    )
    passes = [e for e in evidence if e.words.endswith("passed")]
    title = f"{label}: {command}" + (f" (last passed {passes[-1].at:%Y-%m-%d})" if passes else "")
    record = _record(project, id, "command", title, (passes if passes[1:] else evidence)[-_RUNS:])
    first, last = evidence[0].at, evidence[-1].at
    return _sealed(replace(record, sessions=len(ran), occurred_at=first, updated_at=last), "")


def _record(
    project: str, id: str, kind: Kind | Literal["command"], text: str, evidence: list[_Evidence]
) -> Record:
    evidence = sorted(evidence)
    quotes = [f"- {e.at:%Y-%m-%d} {Bullet.citing(e.words, e.source)}" for e in evidence[-_QUOTED:]]
    return Record(
        id=id,
        type="observation",
        kind=kind,
        title=shorten(text, _TITLE),
        project=project,
        occurred_at=evidence[0].at,
        updated_at=evidence[-1].at,
        written_by="rules",
        sources=tuple(e.source for e in evidence),
        sessions=len(evidence),
        body="\n".join([text, "", "## Evidence", *quotes]),
    )


def _sealed(record: Record, marks: str) -> Record:
    return replace(record, seal=Seal(digest(record.title, record.body), of=marks))


def _merged(old: Record | None, new: Record) -> Record:
    """The new evidence, with all that a person has done to the record."""
    if old is None:
        return new
    new = replace(
        new, superseded_by=old.superseded_by, supersedes=old.supersedes, metadata=old.metadata
    )
    hash = old.seal.hash if old.seal else ""
    if hash == digest(old.title, old.body):
        return new
    return replace(new, title=old.title, body=old.body, seal=Seal(hash, of=" ".join(_marks(new))))
