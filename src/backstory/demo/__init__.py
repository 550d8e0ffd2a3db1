"""The whole job on an invented billing project, in a store that is thrown away afterwards."""

import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from backstory.brief.operations import context
from backstory.core.results import MemoryHit
from backstory.home import Home
from backstory.recall.operations import recall
from backstory.retain.imports import import_files
from backstory.retain.operations import retain

SESSIONS = Path(__file__).with_name("sessions")
PROJECT = "billing"
NOTE = "Money is integer cents, never floats."
QUESTION = "why no Redis lock"


@dataclass(frozen=True)
class Example:
    gist: str
    brief: str
    hits: list[MemoryHit]


def run_example() -> Example:
    with tempfile.TemporaryDirectory(prefix="backstory-example-") as scratch:
        home = Home(scratch, embeddings="off")  # an example should download nothing
        import_files(home, [SESSIONS], project=PROJECT)
        [latest] = recall(home, limit=1).hits
        retain(home, NOTE, project=PROJECT, occurred_at=latest.occurred_at)
        next_day = latest.occurred_at + timedelta(hours=18)
        return Example(
            gist=latest.text,
            brief=context(home, project=PROJECT, branch=latest.branch, now=next_day),
            hits=recall(home, QUESTION, limit=2).hits,
        )
