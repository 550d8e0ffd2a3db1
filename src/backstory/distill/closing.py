"""The open threads that a later session plainly finishes. A wrong close is worse than a miss."""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache

from msgspec import Struct

from backstory.core.bullets import AWAITING, FAILED, UNCOMMITTED, Bullet
from backstory.core.records import ARTEFACTS, THREADS, Record
from backstory.distill.session_facts import Action, SessionFacts
from backstory.distill.statements import keys
from backstory.text.commands import checks
from backstory.text.cues import cues_of
from backstory.text.topics import overlap

_FRESH = timedelta(days=7)  # older edits were committed or dropped out of our sight
_FAILED_COMMAND = re.compile(r"`(.+?)`(?: \(|$)")
_SAYS_UNPUSHED = re.compile(r"(?i)ahead of origin|(?:not|n't)(?: yet| been)* pushed|\bunpushed")
_SAYS_UNCOMMITTED = re.compile(r"(?i)(?:not|n't)(?: yet| been)* committed|\buncommitted")
_LOUDNESS = re.compile(r" (?:-[qvx]+|--quiet|--verbose)(?= |$)")
_PREPOSITION = re.compile(r" (?:to|for|on|in|around|about|of|with|from|into|before|after) ")
_CLAUSE = re.compile(r"[;:]\s|\s[-—–]\s|[.!?] |, (?:but|so|and) ")
# The words in which work is put off or reported, which do not tell one piece from another.
_MANNER = frozenset(
    keys(
        """add address agent another back build come could create defer didn't done don't finish fix
        follow followup future get haven't hasn't implement isn't later leave left next not open out
        pending postpone pr put remain revisit scope separate session step todo tomorrow up we'll
        i'll will work worth would write yet you'll missing outstanding"""
    )
)
# To test, describe or take away a thing is not to make it.
_BESIDE = frozenset(keys("test doc documentation readme comment remove delete drop disable skip"))


class Thread(Struct, frozen=True):
    id: str
    text: str  # its bullet in the gist
    at: datetime
    branch: str | None
    gist: Record


def threads_of(gist: Record) -> list[Thread]:
    return [
        Thread(str(bullet.address), bullet.line, gist.latest_at, gist.branch, gist)
        for bullet in gist.bullets(THREADS)
    ]


def closings(threads: Sequence[Thread], later: SessionFacts) -> dict[str, str]:
    """The id of each thread that the session finishes, with that of the turn that shows it."""
    turns = {t.id: _closing(t, later) for t in threads if t.gist.id != later.id}
    return {id: later.cite(turn) for id, turn in turns.items() if turn}


def _closing(thread: Thread, later: SessionFacts) -> int | None:
    bullet = Bullet(thread.text)
    text = bullet.text
    here = thread.branch == later.branch
    if bullet.label == FAILED and (failed := _FAILED_COMMAND.match(bullet.words)):
        return _passes(failed[1], thread, later) if here else None
    if bullet.label == UNCOMMITTED or _SAYS_UNCOMMITTED.search(text):
        return _first(thread, (c for c in later.commits if here and _commits(c, thread, later)))
    if _SAYS_UNPUSHED.search(text):
        pushes = (p for p in later.pushes if (p.text or later.branch) == thread.branch)
        return _first(thread, pushes)
    if bullet.label == AWAITING:  # its words name the options, and no work
        return None
    whole, work = _work("; ".join(bullet.quotations) or text)
    again = (d for d in later.fulfilled if _same(whole, d.keys))
    reported = (d for d in later.reports if _covers(d, work))
    return _first(thread, again) or _first(thread, reported)


def _first(thread: Thread, actions: Iterable[Action]) -> int | None:
    return next((action.turn for action in actions if action.at > thread.at), None)


def _passes(line: str, thread: Thread, later: SessionFacts) -> int | None:
    """Every check of the line must end by passing, as it was or with nothing to narrow it."""
    turns = []
    for command, _ in checks(line):
        runs = [c for c in later.checks if _bare(command).startswith(_bare(c.command))]
        passed = [c.passed[0] for c in runs if c.passed and c.passed[1] > thread.at]
        if not passed or runs[-1].failing:
            return None
        turns += passed
    return max(turns, default=None)


def _bare(command: str) -> str:
    return _LOUDNESS.sub("", command) + " "


def _commits(commit: Action, thread: Thread, later: SessionFacts) -> bool:
    """Whether a commit holds the edits that the thread's session left."""
    if commit.at - thread.at > _FRESH or commit.text.startswith("Merge "):
        return False
    own = [name for name, turn in later.edits.items() if turn < commit.turn]
    if not own or overlap(commit.text, thread.gist.title) >= 0.6:
        return True
    artefacts = thread.gist.bullets(ARTEFACTS)
    left = re.split(r"[\s/{},]+", artefacts[-1].line) if artefacts else []
    return 2 * len(set(own).intersection(left)) >= len(own)


@lru_cache(maxsize=8192)
def _work(quoted: str) -> tuple[frozenset[str], tuple[str, ...]]:
    """The words of a thread, and those among them that name what is left to do."""
    clauses = [c for c in _CLAUSE.split(quoted) if cues_of(c) & {"postponed", "pending"}]
    named = ([key for key in keys(part) if key not in _MANNER] for part in (*clauses, quoted))
    return frozenset(keys(quoted)), tuple(next((n for n in named if len(n) > 1), ()))


def _same(request: frozenset[str], other: tuple[str, ...]) -> bool:
    return len(request.intersection(other)) >= max(2, 0.85 * len(request.union(other)))


def _covers(report: Action, work: tuple[str, ...]) -> bool:
    if not work or work[0] not in report.keys:
        return False
    shared = len(set(work).intersection(report.keys))
    extra = set(report.keys).difference(work, _MANNER)
    made = set(keys(_PREPOSITION.split(report.text)[0]))  # and not where, or what for
    if made.isdisjoint(work) or made & extra & _BESIDE:
        return False
    if shared >= 0.8 * len(work):
        return len(extra) <= 2 * shared
    return not extra and shared >= max(2, len(work) / 2)  # the same thing, named more briefly
