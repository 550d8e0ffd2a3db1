"""Tell when two commands, or two errors, are the same one."""

import re
from collections import defaultdict
from collections.abc import Iterable

from backstory.core.sessions import Call, Turn
from backstory.reflect.reflection.episodes import Episode
from backstory.text.commands import program

Run = tuple[str, Turn, Call]  # with the turn's id

_SAYS_NOTHING = re.compile(
    r"=== RUN|--- PASS|(?:\S+ )?ERROR task failed|FAIL(?:\s|$)|Exit code|Error Trace|\S+:\d+:$"
    r"|.*Sibling tool call|ok\s"
)
_TELLS = re.compile(
    r"(?i)fail|error|fatal|panic|conflict|cannot|not allowed|not found|no such|undefined"
)
_LINT_RULE = re.compile(r":\d+:.* \(([a-z]\w{3,})\)$")
_PLACE = re.compile(r"^(?:\[\S+\] )?\S+?:\d+(?::\d+)?:? | \([\d.]+m?s\)")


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
