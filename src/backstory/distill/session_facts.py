"""The little that observations and closings need of a session, so that it is read only once."""

import re
from collections.abc import Iterable
from datetime import datetime

from msgspec import Struct

from backstory.core.ids import Address, digest
from backstory.core.records import Record
from backstory.core.sessions import Call, Turn
from backstory.core.strings import one_line
from backstory.distill.statements import Claim, Kind, claim_of, keys, kind_of
from backstory.gist.title import plan_heading
from backstory.text.commands import checks, has_own_status
from backstory.text.exchanges import TYPED, firsthand, is_edit, typed_part, walk
from backstory.text.sentences import Sentence, sentences

VERSION = 3  # raise it with any change to what is extracted, so that saved facts are made again

_PERSONS, _AGENTS, _KEPT = 40, 12, 40
_RETYPED = 160  # characters; nobody types a longer message twice, word for word
_PASTE = re.compile(r"(?im)^.{0,80}\b(?:says?|said|wrote|output|log|comment|feedback|this)\b.*:$")
_DONE = re.compile(
    r"(?i)\b(?:is|are|been) (?:now )?(?:done|fixed|implemented|added|finished|resolved|in place)\b"
    r"|^(?:I(?:'ve| have)? )?(?:finished|completed|built|resolved|documented|backfilled)\b"
    r"|\bnow (?:has|have|uses|supports|handles|goes through)\b"
)
_UNDONE = re.compile(
    r"(?i)n't\b|\b(?:not|never|nothing|todo|fixme|stub|placeholder|wip|partial\w*|part of|plan|"
    r"ticket|an issue|sprint|backlog|note|reverted|later|will|tomorrow|once|until|but|except"
    r"|draft)\b"
)
_AFTERTHOUGHT = re.compile(r"; |, (?:which|so|with)\b| \(| [—–] ")
_NO_REPORT = {"hedge", "offer", "postponed", "pending", "relayed", "history", "narration"}


class Statement(Struct, frozen=True, array_like=True):
    turn: int
    at: datetime
    text: str
    kind: Kind
    person: bool
    claim: Claim
    original: str  # the same in a forked or pasted copy
    mark: str  # tells it from all others, and gives nothing of its words away


class Check(Struct, frozen=True, array_like=True):
    """The runs of one test, lint or build command."""

    command: str
    kind: str
    turn: int  # of the last run
    at: datetime
    failing: bool
    passed: tuple[int, datetime] | None  # when it last plainly did


class Action(Struct, frozen=True, array_like=True):
    turn: int
    at: datetime
    text: str
    keys: tuple[str, ...] = ()


class SessionFacts(Struct, kw_only=True, omit_defaults=True):
    id: str  # the gist's
    at: datetime
    branch: str | None = None
    statements: list[Statement] = []
    checks: list[Check] = []
    reports: list[Action] = []  # sentences and commit subjects that tell of finished work
    fulfilled: list[Action] = []  # requests and plans' headings that led to edits and an answer
    commits: list[Action] = []
    pushes: list[Action] = []  # by branch, where the call names one
    edits: dict[str, int] = {}  # a file's name -> the turn that first changed it

    def cite(self, turn: int) -> str:
        return str(Address(self.id, turn))


def extract_facts(gist: Record, turns: Iterable[Turn]) -> SessionFacts:
    found = SessionFacts(id=gist.id, at=gist.occurred_at, branch=gist.branch)
    request, edited = "", False  # a request outlasts a prompt that only says "go on"
    for step in walk(turns):
        turn, since = step.turn, step.since
        at = turn.at or gist.occurred_at
        if turn.call:
            edited |= any(map(is_edit, turn.call.artefacts))
            _call(found, turn, turn.call, at)
        elif turn.via == "plan":
            request, edited = plan_heading(turn.text), False
        elif step.by_person:
            if len(keys(turn.text[:240])) > 2:
                request, edited = one_line(turn.text, 240), False
            if turn.via in (None, "rejection"):
                _state(found, turn, at, _typed(turn.text), person=True)
        elif step.kind == "answer":
            said = sentences(turn.text)
            own = firsthand(said, since)
            if not since.recalled:  # or a memory would be its own evidence
                _state(found, turn, at, own, person=False)
            if since.edited or not since.recalled:
                done = [_AFTERTHOUGHT.split(s.text)[0] for s in own if _reports(s)]
                found.reports += [_action(turn, at, text) for text in done[:8]]
            if edited and request and not any(s.cues & {"pending", "begins"} for s in said):
                found.fulfilled.append(_action(turn, at, request))
                request = ""
    theirs = [s for s in found.statements if s.person]
    agents = [s for s in found.statements if not s.person]
    found.statements = theirs[-_PERSONS:] + agents[-_AGENTS:]
    for kept in (found.checks, found.reports, found.fulfilled, found.commits, found.pushes):
        del kept[:-_KEPT]
    return found


def _typed(text: str) -> list[Sentence]:
    """A message without what is pasted into it."""
    text = typed_part(text)
    if paste := _PASTE.search(text):
        text = text[: paste.start()]
    return sentences(text) if len(text) <= TYPED else []


def _state(
    found: SessionFacts, turn: Turn, at: datetime, said: list[Sentence], *, person: bool
) -> None:
    corrects = person and (turn.via == "rejection" or any("dissent" in s.cues for s in said[:1]))
    for sentence in said:
        if not (kind := kind_of(sentence, person=person, corrects=corrects)):
            continue
        text = one_line(sentence.text, 240)
        claim = claim_of(text)
        least = 1 if kind != "fact" else 2 if person else 3
        if len(claim.words) >= least:
            mark = digest(found.cite(turn.number), text, length=8)
            when = str(turn.at.timestamp()) if turn.at else found.id
            original = digest(turn.text, when if len(turn.text) <= _RETYPED else "")
            found.statements.append(
                Statement(turn.number, at, text, kind, person, claim, original, mark)
            )


def _reports(sentence: Sentence) -> bool:
    if sentence.question or (sentence.cues | sentence.under) & _NO_REPORT:
        return False
    done = "change" in sentence.cues or _DONE.search(sentence.text)
    return bool(done) and not _UNDONE.search(sentence.text.replace("’", "'"))


def _action(turn: Turn, at: datetime, text: str) -> Action:
    text = one_line(text, 240)
    return Action(turn.number, at, text, tuple(keys(text)))


def _call(found: SessionFacts, turn: Turn, call: Call, at: datetime) -> None:
    for artefact in call.artefacts:
        if is_edit(artefact) and len(found.edits) < _KEPT:
            found.edits.setdefault(re.split(r"[/\\]", artefact.name)[-1][:100], turn.number)
        elif artefact.kind == "push":
            found.pushes.append(Action(turn.number, at, artefact.name[:200]))
        elif artefact.kind == "commit":
            found.commits.append(_action(turn, at, artefact.note))
            if not _UNDONE.search(artefact.note):
                found.reports.append(found.commits[-1])
    if call.action != "run" or call.outcome == "rejected":
        return
    failing = call.outcome == "failed"
    plain = not failing and has_own_status(turn.text)
    for command, kind in checks(turn.text):
        old = next((check for check in found.checks if check.command == command), None)
        passed = (turn.number, at) if plain else old.passed if old else None
        still = failing or bool(old and old.failing and not plain)
        found.checks = [check for check in found.checks if check is not old]
        found.checks.append(Check(command, kind, turn.number, at, still, passed))
