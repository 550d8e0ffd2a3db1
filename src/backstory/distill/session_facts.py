"""The little that distillation needs of a session with no model, so that it is read only once."""

from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import astuple

from backstory.core.ids import Address, digest
from backstory.core.records import Record
from backstory.core.sessions import Call, Turn
from backstory.core.strings import one_line
from backstory.distill.statements import is_correction, is_instruction, is_passing, is_standing
from backstory.gist.title import plan_heading
from backstory.text.commands import checks, has_own_status, program
from backstory.text.exchanges import Step, is_edit, typed_and_pasted, walk
from backstory.text.failures import Failure, explanation, failures, misuse, signatures, workaround
from backstory.text.sentences import sentences
from backstory.text.split import split

VERSION = 9  # raise it with any change to what is extracted, so that saved facts are made again

_KEPT = 40
_SENTENCE, _SHORT = 240, 70  # characters of a rule, and of a request that may be a habit
_RETYPED = 160  # characters; nobody types a longer message twice, word for word


class Said(Struct, frozen=True, array_like=True):
    turn: int
    at: datetime
    text: str


class Statement(Struct, frozen=True, array_like=True):
    """A person's instruction."""

    said: Said
    stands: bool  # it needs no repeat to be a rule
    original: str  # the same in a forked or pasted copy


class Check(Struct, frozen=True, array_like=True):
    """The runs of one test, lint or build command."""

    command: str
    kind: str
    turn: int  # of the last run
    at: datetime
    failing: bool
    passed: tuple[int, datetime] | None  # when it last plainly did


class Failed(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A command that failed, and the one that got round it."""

    command: str
    signatures: list[str]
    misuse: str = ""
    worked: Said
    first: bool = False  # what worked comes before the command, and does not take its place


class Explained(Struct, frozen=True, array_like=True):
    """A call that failed, and what the agent said of it."""

    call: str  # the program, or else the tool
    signature: str
    said: Said


class SessionFacts(Struct, kw_only=True, omit_defaults=True):
    id: str  # the gist's
    at: datetime
    branch: str | None = None
    # Of the turns that no model has read, and of none in a scheduled run.
    statements: list[Statement] = []
    requests: list[Said] = []  # short ones, after the first
    failures: list[Failed] = []
    explained: list[Explained] = []
    # Of all turns.
    undone: list[int] = []  # those that were rewound or superseded
    checks: list[Check] = []
    done: list[Said] = []  # commits' subjects, and requests and reports on either side of edits
    started: list[Said] = []  # plans' headings, each at the first edit that followed it

    def cite(self, turn: int) -> str:
        return str(Address(self.id, turn))


def extract_facts(gist: Record, turns: Sequence[Turn]) -> SessionFacts:
    found = SessionFacts(id=gist.id, at=gist.occurred_at, branch=gist.branch)
    unread = [] if gist.automated else [turn for turn in turns if turn.number > gist.learned]
    found.undone = sorted(
        set(range(1, gist.seal.turns + 1 if gist.seal else 0)) - {turn.number for turn in turns}
    )
    request = plan = ""
    for step in walk(turns):
        turn, since, at = step.turn, step.since, step.turn.at or gist.occurred_at
        if turn.via == "plan":
            plan = plan_heading(turn.text)
        elif turn.call:
            _call(found, turn, turn.call, at)
            if plan and any(map(is_edit, turn.call.artefacts)):
                found.started.append(Said(turn.number, at, plan))
                plan = ""
        elif step.by_person and turn.via in (None, "rejection"):
            typed = typed_and_pasted(turn.text)[0]
            if unread and turn.number >= unread[0].number:
                _hear(found, step, typed, at, is_first=not request)
            request = typed or request
        elif step.kind == "answer" and since.edited and not (since.recalled or since.fetched):
            told = [request, *(sentence.text for sentence in sentences(turn.text)[:3])]
            found.done += [Said(turn.number, at, one_line(text, _SENTENCE)) for text in told]
    for failure in failures(unread):
        _note_failure(found, failure, failure.turn.at or gist.occurred_at)
    for kept in astuple(found):
        if isinstance(kept, list) and kept is not found.undone:
            del kept[:-_KEPT]
    return found


def _hear(found: SessionFacts, step: Step, typed: str, at: datetime, *, is_first: bool) -> None:
    turn, cut_in = step.turn, step.kind == "refusal" or step.since.interrupted
    when = str(turn.at.timestamp()) if turn.at else found.id
    original = digest(turn.text, when if len(turn.text) <= _RETYPED else "")
    for sentence in (" ".join(each.split()).lstrip("-*• ") for each in split(typed)):
        if len(sentence) <= _SENTENCE and is_instruction(sentence):
            stands = is_standing(sentence) or is_correction(sentence, typed, cut_in=cut_in)
            found.statements.append(Statement(Said(turn.number, at, sentence), stands, original))
    if (
        not is_first
        and len(turn.text) <= _SHORT
        and "\n" not in turn.text
        and not is_passing(typed)
    ):
        found.requests.append(Said(turn.number, at, typed))


def _note_failure(found: SessionFacts, failure: Failure, at: datetime) -> None:
    turn, errors = failure.turn, signatures(failure.error)
    if way := workaround(failure):
        worked, blame = Said(way.turn, at, way.worked), misuse(failure.error)
        found.failures.append(
            Failed(
                command=way.failed, signatures=errors, misuse=blame, worked=worked, first=way.first
            )
        )
    elif errors and turn.call and (why := explanation(failure)):
        call = program(turn.text) if turn.call.action == "run" else turn.call.name
        said = Said(why[0], at, one_line(why[1], _SENTENCE))
        found.explained.append(Explained(call, errors[0], said))


def _call(found: SessionFacts, turn: Turn, call: Call, at: datetime) -> None:
    subjects = (one_line(made.note, _SENTENCE) for made in call.artefacts if made.kind == "commit")
    found.done += [Said(turn.number, at, subject) for subject in subjects]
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
