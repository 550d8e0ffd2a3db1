"""With no model: the threads that a later session plainly finishes. A wrong close is the worse."""

import re
from collections.abc import Sequence

from backstory.core.bullets import AWAITING, FAILED, UNSTARTED, Bullet
from backstory.core.records import Record
from backstory.distill.session_facts import SessionFacts
from backstory.text.commands import checks
from backstory.text.topics import topic

_FAILED_COMMAND = re.compile(r"`(.+?)`(?: \(|$)")
_LOUDNESS = re.compile(r" (?:-[qvx]+|--quiet|--verbose)(?= |$)")
_UNDONE = re.compile(
    r"(?i)n['’]t\b|['’]ll\b|\b(?:not|will|todo|follow|left|later|still|next)\b|[?？]"
)


def closings(threads: Sequence[tuple[Record, Bullet]], later: SessionFacts) -> dict[str, str]:
    """Of threads with their gists, the id of each that is finished, with the turn that shows it."""
    turns = {str(b.address): _closing(gist, b, later) for gist, b in threads if gist.id != later.id}
    return {id: later.cite(turn) for id, turn in turns.items() if turn}


def _closing(gist: Record, thread: Bullet, later: SessionFacts) -> int | None:
    if thread.label == FAILED and (failed := _FAILED_COMMAND.match(thread.words)):
        return _passes(failed[1], gist, later) if gist.branch == later.branch else None
    if thread.label == AWAITING:  # its words name the options, and no work
        return None
    left = topic(thread.words)
    for plan in later.started if thread.label == UNSTARTED else ():
        if plan.at > gist.latest_at and topic(plan.text) == left:
            return plan.turn
    # The very thing, and nothing beside it: to test or to describe a thing is not to make it.
    return next(
        (
            done.turn
            for done in later.done
            if done.at > gist.latest_at
            and (named := topic(done.text)) <= left
            and len(named) >= max(3, 0.55 * len(left))
            and not _UNDONE.search(done.text)
        ),
        None,
    )


def _passes(line: str, gist: Record, later: SessionFacts) -> int | None:
    """Every check of the line must end by passing, as it was or with nothing to narrow it."""
    turns = []
    for command, _ in checks(line):
        runs = [c for c in later.checks if _bare(command).startswith(_bare(c.command))]
        passed = [c.passed[0] for c in runs if c.passed and c.passed[1] > gist.latest_at]
        if not passed or runs[-1].failing:
            return None
        turns += passed
    return max(turns, default=None)


def _bare(command: str) -> str:
    return _LOUDNESS.sub("", command) + " "
