"""A line of evidence, and what all kinds share: its wording, and the runs of one command."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from backstory.core.ids import Address
from backstory.core.sessions import Call, Turn
from backstory.core.strings import one_line
from backstory.reflect.reflection.inputs import Episode, Exchange, InputSet
from backstory.text.commands import program
from backstory.text.sentences import sentences
from backstory.text.topics import overlap, topic

_CITED = 4

Run = tuple[str, Turn, Call]  # with the turn's id

# What programs print, whatever language the person speaks.
_SAYS_NOTHING = re.compile(r"=== RUN|--- PASS|FAIL(?:\s|$)|Exit code|.*Sibling tool call|ok\s")
_TELLS = re.compile(r"(?i)fail|error|fatal|panic|conflict|cannot|not found|no such|undefined")
_PLACE = re.compile(r"^(?:\[\S+\] )?\S+?:\d+(?::\d+)?:? | \([\d.]+m?s\)")


@dataclass(frozen=True, slots=True)
class Finding:
    text: str
    ids: Sequence[str]
    weight: float = 0  # decides which are shown; they keep the order in which they were found

    @property
    def cited(self) -> list[str]:
        """The first few and the last."""
        ids = list(dict.fromkeys(self.ids))
        return ids if len(ids) <= _CITED else [*ids[: _CITED - 1], ids[-1]]


def quote(text: str, limit: int = 180) -> str:
    return f'"{one_line(text, limit)}"'


def code(text: str, limit: int = 90) -> str:
    return f"`{one_line(text.replace('`', ''), limit)}`"


def times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number} times")


def sessions(ids: Iterable[str]) -> int:
    return len({Address.parse(id).base for id in ids})


def across(ids: Sequence[str]) -> str:
    return f" across {sessions(ids)} sessions" if sessions(ids) > 1 else ""


def exchanges(inputs: InputSet) -> list[Exchange]:
    return [exchange for episode in inputs.episodes for exchange in episode.exchanges]


def asked(exchange: Exchange, limit: int = 180) -> str:
    """The prompt, quoted; a plan by its heading."""
    text = exchange.prompt.text
    heading = exchange.prompt.via == "plan" and re.search(r"^#+ +(.+)", text, re.M)
    return quote(heading[1] if heading else text, limit)


def reply(exchange: Exchange) -> tuple[str, str] | None:
    """How the final answer begins, and its id."""
    if (answer := exchange.answer) is None:
        return None
    prose = [s.text for s in sentences(answer.text)[:4] if s.whole and not s.question]
    # A first sentence such as "No." or "Done." needs the next.
    ends = (n for n, text in enumerate(prose, 1) if len(topic(text)) > 2)
    words = " ".join(prose[: next(ends, 1)])
    return (words, str(Address(exchange.session, answer.number))) if words else None


def distinct(findings: Sequence[Finding], most: int = 60) -> list[Finding]:
    """The heaviest, without those that repeat a heavier one."""
    kept: list[Finding] = []
    for finding in sorted(findings, key=lambda finding: -finding.weight):
        if len(kept) < most and all(overlap(finding.text, other.text) < 0.55 for other in kept):
            kept.append(finding)
    return [finding for finding in findings if any(finding is other for other in kept)]


def runs(episodes: Iterable[Episode]) -> dict[str, list[Run]]:
    """The commands that ran, by program."""
    found: dict[str, list[Run]] = defaultdict(list)
    for episode in episodes:
        for turn, call in episode.calls:
            if call.action == "run" and call.outcome != "rejected" and (name := program(turn.text)):
                found[name].append((episode.cite(turn), turn, call))
    return found


def complaint(error: str) -> str:
    """The line of an error that says most."""
    lines = [line for line in error.splitlines() if not _SAYS_NOTHING.match(line)]
    salient = (line for line in lines if _TELLS.search(line))
    return next(salient, lines[0] if lines else "")


def errors(episodes: Iterable[Episode]) -> dict[str, list[Run]]:
    """The calls that failed, by what went wrong, wherever it did."""
    found: dict[str, list[Run]] = defaultdict(list)
    for episode in episodes:
        for turn, call in episode.calls:
            if line := complaint(call.error):
                found[_PLACE.sub("", line)[:80]].append((episode.cite(turn), turn, call))
    return found
