"""The team's shared files in recall. They are in no index, since they follow the working tree."""

import os
from datetime import datetime

from backstory.core.filters import Filter
from backstory.core.recall_results import Expansion, MemoryHit
from backstory.core.strings import printable
from backstory.home import Home
from backstory.local.team import FOLDER, Shared, shared_for
from backstory.text.terms import content_terms, terms

_REMARK = "The team shared this in the repository. It is not the user's words."
_MOST, _LEAST_SHARE = 3, 0.5


def team_hits(home: Home, query: str, where: Filter, bank: str, now: datetime) -> list[MemoryHit]:
    """Those with at least half of the query's words, unless the filter asks for something else."""
    if where != Filter(projects=where.projects):
        return []
    project, shared = _in_checkout(home)
    asked = content_terms(query) if shared else set()
    if not asked or not where.admits(project, None, {}):
        return []
    shares = [(len(asked & set(terms(each.text))) / len(asked), each) for each in shared]
    return [
        MemoryHit(
            id=each.path,
            type="note",
            text=printable(each.text),
            score=share,
            bank_id=bank,
            session_id=None,
            project=project,
            occurred_at=now,
            speaker="the team",
            remarks=[_REMARK],
        )
        for share, each in sorted(shares, key=lambda pair: -pair[0])[:_MOST]
        if share >= _LEAST_SHARE
    ]


def team_expansion(home: Home, id: str, now: datetime) -> Expansion | None:
    project, shared = _in_checkout(home)
    for each in shared:
        if id in (each.path, f"[{each.path}]"):
            return Expansion(
                id=each.path,
                type="note",
                title=None,
                text=printable(each.text),
                project=project,
                occurred_at=now,
                remarks=[_REMARK],
            )
    return None


def _in_checkout(home: Home) -> tuple[str, list[Shared]]:
    checkout = home.caller.checkout
    if not (
        checkout and checkout.fingerprint and os.path.isdir(os.path.join(checkout.folder, FOLDER))
    ):
        return "", []
    project = home.locate().project or ""
    return project, shared_for(home.path, project, checkout.folder)
