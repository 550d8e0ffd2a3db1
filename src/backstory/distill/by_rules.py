"""The observations that can be made with no model: rules, pitfalls and the usual commands.

They follow from the sessions alone, so they are the same in whatever order the sessions came.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from backstory.core.bullets import Bullet
from backstory.core.ids import digest
from backstory.core.records import ObservationKind, Record, Seal
from backstory.distill import observations
from backstory.distill.session_facts import Check, Failed, Said, SessionFacts
from backstory.distill.statements import Claim, agrees, claim_of, contradicts, keys

_COMPARED = 20  # the latest rules with each of a statement's words
_HABIT = 3  # sessions in which the same short request shows one
# What people ask for at the end of any task, which tells nothing of how they want it done.
_ROUTINE = frozenset(
    keys("commit push pr pull request merge branch main create open run fix test continue proceed")
)
_COMMANDS = {"test": "Tests", "lint": "Lint", "build": "Build", "typecheck": "Type check"}
_RECENT = 8  # the latest sessions with a kind of check, which decide what is usual now


class _Evidence(NamedTuple):
    session: SessionFacts
    said: Said
    words: str

    @property
    def mark(self) -> str:
        """Ties a record to this evidence, and gives nothing of its words away."""
        return digest(self.session.cite(self.said.turn), self.said.text, length=8)


@dataclass(eq=False)
class _Finding:
    kind: ObservationKind
    text: str
    evidence: list[_Evidence]  # oldest first
    triggers: Sequence[str] = ()
    id: str = ""  # where it does not follow from the evidence
    successor: "_Finding | None" = None  # the one that contradicts it
    claims: list[Claim] = field(default_factory=list)
    stands: bool = True


def observe(
    project: str, sessions: Sequence[SessionFacts], existing: Sequence[Record]
) -> dict[str, Record]:
    """By id, all that a project's sessions bear out, with what people have done to each."""
    sessions = sorted(sessions, key=lambda facts: (facts.at, facts.id))
    before = {record.id: record for record in existing}
    found = [
        *_rules(sessions),
        *_habits(sessions),
        *_pitfalls(sessions),
        *_recurring(sessions),
        *_usual(project, sessions),
    ]
    named = _named(project, found, before)
    after = {id: _merged(before.get(id), _record(project, id, each)) for each, id in named.items()}
    # Only fresh evidence supersedes, so that a person can undo it.
    fresh = {id for id, new in after.items() if new != before.get(id)}
    for finding, id in named.items():
        heir = named.get(finding.successor) if finding.successor else None
        if heir and heir in fresh and not after[id].superseded_by:
            after[id], after[heir] = observations.replacing(after[id], after[heir])
    return after


def _rules(sessions: Sequence[SessionFacts]) -> list[_Finding]:
    """Instructions that say that they stand, or that were given in two sessions."""
    said = sorted(
        ((f, s) for f in sessions for s in f.statements), key=lambda pair: pair[1].said.at
    )
    holding: defaultdict[str, list[_Finding]] = defaultdict(list)
    found: list[_Finding] = []
    copies = set()
    for facts, statement in said:
        text, claim = statement.said.text, claim_of(statement.said.text)
        if not claim.words or (statement.original, text) in copies:
            continue
        copies.add((statement.original, text))
        words = [word.lstrip("-") for word in claim.words]
        near = Counter(r for word in words for r in holding[word][-_COMPARED:] if not r.successor)
        outdated = [r for r in near if any(contradicts(claim, old) for old in r.claims)]
        same = (r for r, _ in near.most_common() if any(agrees(claim, old) for old in r.claims))
        if (rule := next((r for r in same if r not in outdated), None)) is None:
            found.append(rule := _Finding("rule", text, [], stands=False))
        if all(each.session is not facts for each in rule.evidence):
            rule.evidence.append(_quoted(facts, statement.said, "You"))
        rule.stands |= statement.stands or len(rule.evidence) > 1 or any(r.stands for r in outdated)
        if claim not in rule.claims and len(rule.claims) < 4:
            rule.claims.append(claim)
            for word in words:
                holding[word] += [rule] * (rule not in holding[word][-_COMPARED:])
        for old in outdated:
            old.successor = rule
    for rule in found:  # the clearest wording says the most without running on
        wordings = (each.said.text for each in rule.evidence)
        rule.text = max(wordings, key=lambda text: (min(len(claim_of(text).words), 5), -len(text)))
    return [rule for rule in found if rule.stands]


def _habits(sessions: Sequence[SessionFacts]) -> Iterator[_Finding]:
    """Short requests with the same two words in a row, which the person keeps having to make."""
    asked: defaultdict[tuple[str, str], dict[str, _Evidence]] = defaultdict(dict)
    for facts in sessions:
        instructed = {statement.said.turn for statement in facts.statements}
        for request in (each for each in facts.requests if each.turn not in instructed):
            for pair in pairwise(keys(request.text)):
                if _ROUTINE.isdisjoint(pair):
                    asked[pair].setdefault(facts.id, _quoted(facts, request, "You"))
    taken: set[str] = set()
    for by_session in sorted(asked.values(), key=len, reverse=True):
        evidence = [each for each in by_session.values() if each.mark not in taken]
        if len({each.said.at for each in evidence}) >= _HABIT:  # those at one instant are copies
            taken.update(each.mark for each in evidence)
            text = _typical([each.said.text for each in evidence])
            yield _Finding("rule", text, evidence, ["git commit"] * ("commit" in keys(text)))


def _pitfalls(sessions: Sequence[SessionFacts]) -> Iterator[_Finding]:
    mended: defaultdict[tuple[str, ...], list[tuple[SessionFacts, Failed]]] = defaultdict(list)
    for facts in sessions:
        for failed in facts.failures:
            mended[failed.misuse, *failed.command.split()[:2]].append((facts, failed))
    return map(_worked_round, mended.values())


def _worked_round(met: list[tuple[SessionFacts, Failed]]) -> _Finding:
    """An error's own words stay out of it, or whoever wrote them would speak in every session."""
    usual = Counter(failed.worked.text for _, failed in reversed(met)).most_common(1)[0][0]
    failed = next(failed for _, failed in reversed(met) if failed.worked.text == usual)
    fault = f"`{failed.command}` failed" + (f" ({failed.misuse})" if failed.misuse else "")
    cure = f"it worked after `{usual}`" if failed.first else f"`{usual}` worked instead"
    start = " ".join(failed.command.split()[:2])
    triggers = [error for _, each in reversed(met) for error in each.signatures[:2]][:5]
    triggers += [start] * (bool(failed.misuse) and not failed.first and start not in usual)
    evidence = {
        facts.id: _Evidence(facts, each.worked, f"`{each.worked.text}` worked")
        for facts, each in met
    }
    text = f"{fault}; {cure}."
    return _Finding("pitfall", text, list(evidence.values()), triggers or [failed.command])


def _recurring(sessions: Sequence[SessionFacts]) -> Iterator[_Finding]:
    """Errors that two sessions explained alike. What differs each time was a slip of the moment."""
    met: defaultdict[tuple[str, str], dict[str, _Evidence]] = defaultdict(dict)
    for facts in sessions:
        for each in facts.explained:
            met[each.call, each.signature].setdefault(facts.id, _quoted(facts, each.said, "Agent"))
    for (call, signature), by_session in met.items():
        given = set(keys(f"{call} {signature}"))
        causes = [(each, set(keys(each.said.text)) - given) for each in by_session.values()]
        spread = Counter(word for _, words in causes for word in words)
        evidence = [each for each, words in causes if any(spread[word] > 1 for word in words)]
        if len({each.said.at for each in evidence}) > 1:  # those at one instant are copies
            said = _typical([each.said.text for each in evidence])
            text = f'When `{call}` failed, the agent found: "{said}"'
            yield _Finding("pitfall", text, evidence, [signature])


def _usual(project: str, sessions: Sequence[SessionFacts]) -> Iterator[_Finding]:
    """For each kind of check, the command that most of the latest sessions ran."""
    for kind, label in _COMMANDS.items():
        recent = [facts for facts in sessions if any(c.kind == kind for c in facts.checks)][
            -_RECENT:
        ]
        runs: defaultdict[str, list[tuple[SessionFacts, Check]]] = defaultdict(list)
        for facts in recent:
            for check in (check for check in facts.checks if check.kind == kind):
                runs[check.command].append((facts, check))
        # It must be in use still, so one of the last three ran it, and the last to try saw it work.
        usual = [
            (sum(recent.index(facts) + _RECENT for facts, _ in ran), -len(command), command)
            for command, ran in runs.items()
            if len({check.at for _, check in ran}) > 1
            and ran[-1][0] in recent[-3:]
            and any(check.passed or not check.failing for _, check in ran[-2:])
        ]
        if usual:
            command = max(usual)[2]
            evidence = [
                _Evidence(facts, Said(*(c.passed or (c.turn, c.at)), command), _outcome(c))
                for facts, c in runs[command]
            ]
            id = "o" + digest(project, "command", kind, length=9)
            yield _Finding("command", f"{label}: `{command}`", evidence, id=id)


def _outcome(check: Check) -> str:
    return f"`{check.command}` {'passed' if check.passed else 'failed' if check.failing else 'ran'}"


def _quoted(facts: SessionFacts, said: Said, speaker: str) -> _Evidence:
    return _Evidence(facts, said, Bullet.quoting(speaker, said.text, None).line)


def _typical(texts: list[str]) -> str:
    """The one whose words the others share most."""
    spread = Counter(key for text in texts for key in keys(text))
    return max(texts, key=lambda text: sum(spread[key] - len(texts) / 3 for key in keys(text)))


def _named(project: str, found: list[_Finding], before: dict[str, Record]) -> dict[_Finding, str]:
    """The id of the record that has its evidence, if there is one, so that its status holds."""
    owners = {mark: id for id in sorted(before) if (s := before[id].seal) for mark in s.of.split()}
    named: dict[_Finding, str] = {}
    taken: set[str] = set()
    for finding in found:
        marks = [each.mark for each in finding.evidence]
        known = (owners[mark] for mark in marks if mark in owners and owners[mark] not in taken)
        id = finding.id or next(known, "")
        if not id:
            id = "o" + digest(project, marks[0], length=9)
            while id in taken or id in before:
                id = "o" + digest(id, length=9)
        named[finding] = id
        taken.add(id)
    return named


def _record(project: str, id: str, finding: _Finding) -> Record:
    lines = [
        observations.evidence(said.at, Bullet.citing(words, facts.cite(said.turn)))
        for facts, said, words in finding.evidence
    ]
    times = (each.said.at for each in finding.evidence)
    record = observations.observation(
        id, project, finding.kind, finding.text, lines, times=times, triggers=finding.triggers
    )
    marks = "" if finding.id else " ".join(each.mark for each in finding.evidence)
    return replace(record, seal=Seal(digest(record.title, record.body), of=marks))


def _merged(old: Record | None, new: Record) -> Record:
    """The new evidence, with all that a person or a model has done to the record."""
    if old is None:
        return new
    if old.written_by != "rules":
        return old
    # One that gave way to its own evidence holds again, now that the sessions bear it out.
    heir = None if old.superseded_by in old.sources else old.superseded_by
    new = replace(new, superseded_by=heir, supersedes=old.supersedes, metadata=old.metadata)
    if old.seal and not old.is_edited:
        return new
    seal = new.seal and replace(new.seal, hash=old.seal.hash if old.seal else "")
    return replace(new, title=old.title, body=old.body, triggers=old.triggers, seal=seal)
