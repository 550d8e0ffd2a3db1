"""Tell when two commands, or two errors, are the same one."""

import re
from collections import defaultdict
from collections.abc import Iterable

from backstory.core.sessions import Call, Turn
from backstory.reflect.reflection.episodes import Episode

Run = tuple[str, Turn, Call]  # with the turn's id

_QUOTED = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*\"""")
_SEPARATOR = re.compile(r"&&|\|\||;")
_PROGRAM = re.compile(r"\s*(?:\w+=\S* +)*([\w./-]+(?: (?:-m )?[a-z][\w:-]*(?![\w./=:-])){0,2})")
_TRIMMING = re.compile(r" 2>&1| \| ?(?:head|tail)\b[^|;&]*$")
_LOOKING = re.compile(
    r"(?:cd|ls|cat|echo|grep|rg|find|head|tail|wc|sed|pwd|which|sleep|test|diff|true|for|do|done|if"
    r"|git(?: (?:status|diff|log|show|branch|ls-tree|rev-parse|grep|cat-file)|$))\b"
)
_SAYS_NOTHING = re.compile(
    r"=== RUN|--- PASS|(?:\S+ )?ERROR task failed|FAIL(?:\s|$)|Exit code|Error Trace|\S+:\d+:$"
    r"|.*Sibling tool call|ok\s"
)
_TELLS = re.compile(
    r"(?i)fail|error|fatal|panic|conflict|cannot|not allowed|not found|no such|undefined"
)
_LINT_RULE = re.compile(r":\d+:.* \(([a-z]\w{3,})\)$")
_PLACE = re.compile(r"^(?:\[\S+\] )?\S+?:\d+(?::\d+)?:? | \([\d.]+m?s\)")


def program(command: str) -> str:
    """`go test` of `cd x && go test ./... | tail`. Empty if the command only looks around."""
    line = _QUOTED.sub("''", command[:600]).partition("\n")[0]
    steps = [found[1] for step in _SEPARATOR.split(line) if (found := _PROGRAM.match(step))]
    steps = [" ".join(s.split()[:2]) if s.startswith("git ") else s for s in steps]
    return " && ".join(dict.fromkeys(step for step in steps if not _LOOKING.match(step)))


def bare(command: str) -> str:
    """Without what only trims its output."""
    return _TRIMMING.sub("", " ".join(command[:600].split()))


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
    salient = (line for line in lines if _TELLS.search(line) or _LINT_RULE.search(line))
    return next(salient, lines[0] if lines else "")


def errors(episodes: Iterable[Episode]) -> dict[str, list[Run]]:
    """The calls that failed, by what went wrong, wherever it did."""
    found: dict[str, list[Run]] = defaultdict(list)
    for episode in episodes:
        for turn, call in episode.calls:
            if line := complaint(call.error):
                rule = _LINT_RULE.search(line)
                key = f"({rule[1]})" if rule else _PLACE.sub("", line)[:80]
                found[key].append((episode.cite(turn), turn, call))
    return found
