"""Failed calls, how to know the same error again, and the command that got round each."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from operator import add
from typing import NamedTuple

from backstory.core.sessions import Turn
from backstory.core.strings import shorten
from backstory.text.commands import checks, has_own_status, pipeline, program
from backstory.text.exchanges import is_edit
from backstory.text.sentences import sentences

_FOLLOWED = 12  # turns after a failure in which its cause or its cure may come
_TRIES = 3  # commands after a failure, among which one may be the way round
_SIGNATURE = 64  # characters
_EXPLAINED_WITHIN = 5  # turns

_INCIDENTAL = re.compile(r"(?:cd|echo|head|tail|tee|grep|rg|sort|wc)\b")
# It finds out, and mends nothing.
_ASKS = re.compile(r" --(?:help|version)\b|\bgit stash\b|\bcurl ")
_SETS_UP = re.compile(r" (?:install|sync|ci|tidy|generate|migrate|up|start|--write|--fix)\b")
_MESSAGE = re.compile(r'"[^"]{50,}(?:"|$)')
_ECHOED = re.compile(r"\$ |\d[\d ]*[|│]")  # the command itself, or a line of source code
# What shells and programs say when the command is at fault, and not the code that it works on.
_MISUSE = re.compile(
    r"command not found|not found$|is not recognized|\busage:|no module named|missing script"
    r"|\b(?:unrecognized|unknown|illegal|invalid|bad|unexpected|no such) "
    r"(?:sub)?(?:command|option|flag|argument|target)|no rule to make"
    r"|no \w+ targets? (?:found|named)|permission denied|not permitted|externally.managed",
    re.IGNORECASE | re.MULTILINE,
)
# A command or an address in an explanation may be the error's own advice, which nobody has tried.
_ADVICE = re.compile(r"`[^`\s]+ [^`]*`(?!\w)|://")
# The client's own refusals, which say nothing about the project.
_NEVER_RAN = re.compile(r"Cancelled|InputValidationError|File has |Exit code \d+$|Interrupted")
# What differs from one occurrence of an error to the next.
_VARYING = re.compile(
    r"\S*\w\.\w{1,4}[:(]\d\S*|(?<!\w)[/~]\S+|\b[0-9a-f]{7,}\b|\b\d[\w.:]*|[^\w -~]+"
)


class Failure(NamedTuple):
    turn: Turn
    after: Sequence[Turn]  # what the agent said and did next, until the person spoke

    @property
    def error(self) -> str:
        return self.turn.call.error if self.turn.call else ""


class Workaround(NamedTuple):
    failed: str  # as much of the command as was changed, or all if something was run first
    worked: str
    turn: int  # in which that ran
    first: bool  # it comes before the failed command, and does not take its place


def failures(turns: Sequence[Turn]) -> Iterator[Failure]:
    for place, turn in enumerate(turns):
        call = turn.call
        if call and call.outcome == "failed" and call.action not in ("web", "memory"):
            following = turns[place + 1 : place + 1 + _FOLLOWED]
            if not _NEVER_RAN.match(call.error):
                yield Failure(turn, list(takewhile(lambda t: t.role != "user", following)))


def workaround(failure: Failure) -> Workaround | None:
    """Once a file has been edited, a command that then works shows nothing about the command."""
    failed, is_misuse = _steps(failure.turn), bool(misuse(failure.error))
    if (
        not failed
        or _ASKS.search(failure.turn.text)
        or not (is_misuse or program(failure.turn.text))
    ):
        return None
    unedited = takewhile(lambda turn: not _edits(turn), failure.after)
    prepared: Turn | None = None
    for turn in islice(filter(_steps, unedited), _TRIES):
        steps, passed = _steps(turn), turn.call is not None and turn.call.outcome == "ok"
        # After a pipe, the status is that of another program. A misuse would have shown again.
        plainly = passed and (is_misuse or has_own_status(turn.text))
        if steps == failed and passed:
            if not (plainly and prepared):
                return None
            lines = _line(failed, failure.turn), _line(_steps(prepared), prepared)
            return Workaround(*lines, prepared.number, True)
        if not passed or _ASKS.search(turn.text):
            continue
        if plainly and _is_variant(failed, steps, is_misuse=is_misuse):
            old, new = [s for s in failed if s not in steps], [s for s in steps if s not in failed]
            lines = _line(old or failed, failure.turn), _line(new, turn)
            found = Workaround(*lines, turn.number, not old)
            return found if new and found.failed != found.worked else None
        if _prepares(turn.text, failed):
            prepared = turn
    return None


def explanation(failure: Failure) -> tuple[int, str] | None:
    """The turn and the words in which the agent told why, before it did anything about it.

    A check that it went on to mend found a fault of that session's, which no other will meet.
    """
    is_run = bool(failure.turn.call and failure.turn.call.action == "run")
    if is_run and (not program(failure.turn.text) or any(map(_edits, failure.after))):
        return None
    for turn in failure.after[:_EXPLAINED_WITHIN]:
        if turn.call and (_edits(turn) or checks(turn.text) or turn.call.action == "web"):
            break
        said = [
            sentence.text
            for sentence in sentences(turn.text if turn.role == "assistant" else "")[:3]
            if sentence.cues.isdisjoint(("narration", "status", "hedge", "change", "relays"))
            if sentence.words >= 4 and not sentence.question and not _ADVICE.search(sentence.text)
        ]
        if said and not turn.via:
            return turn.number, " ".join(said[:2])
    return None


def misuse(error: str) -> str:
    """The usual words by which the error blames the command, if it does."""
    found = _MISUSE.search(error)
    return found[0].lower().rstrip(":") if found else ""


def signatures(error: str) -> list[str]:
    """Of each line, the longest part that would be the same another time, if that is enough."""
    lines = [line for line in error.split("\n") if not _ECHOED.match(line)]
    parts = (_VARYING.split(line) for line in list(filter(misuse, lines)) or lines)
    longest = (max((" ".join(part.split()) for part in each), key=len) for each in parts)
    found = (part.strip(" :-.,")[:_SIGNATURE] for part in longest)
    return list(dict.fromkeys(part for part in found if len(part.encode()) >= 16))


def _edits(turn: Turn) -> bool:
    return turn.call is not None and any(map(is_edit, turn.call.artefacts))


def _steps(turn: Turn) -> list[str]:
    """The commands of a line and of its pipes, without those that only move about or trim."""
    if turn.call is None or turn.call.action != "run" or turn.call.outcome == "rejected":
        return []
    return [step for step in pipeline(turn.text) if not _INCIDENTAL.match(step)]


def _prepares(line: str, failed: list[str]) -> bool:
    """Whether it may be why a command then worked, and did not just happen to come between."""
    if kinds := {kind for _, kind in checks(line)}:
        return "test" not in kinds
    tool = program(line).partition(" ")[0]
    return bool(tool) and (tool in " ".join(failed).split() or bool(_SETS_UP.search(line)))


def _line(steps: list[str], turn: Turn) -> str:
    """Some of the turn's commands, piped where they were."""
    packed = "".join(turn.text.replace("||", ";").split())
    joints = (" | " if "|" + step.replace(" ", "") in packed else " && " for step in steps[1:])
    line = "".join(map(add, ["", *joints], steps))
    return shorten(_MESSAGE.sub('"…"', line).replace("`", "'"), 160)


def _is_variant(failed: list[str], steps: list[str], *, is_misuse: bool) -> bool:
    """Other words for the same thing. A check that passes on less of the code is not that."""
    old, new = set(" ".join(failed).split()), set(" ".join(steps).split())
    shared = old & new
    if is_misuse:  # another program may do the job, on the same file
        return 2 * len(shared) >= min(len(old), len(new)) or any("/" in word for word in shared)
    says_how = not checks(failed[0]) or any(word[0] == "-" or "=" in word for word in new - old)
    return len(steps) == len(failed) == 1 and old < new and says_how
