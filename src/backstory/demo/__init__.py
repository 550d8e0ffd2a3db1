"""The whole job on an invented billing project, in a store that is thrown away afterwards."""

import tempfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from backstory.brief.operations import context
from backstory.brief.reminders import BUDGET_FAILURE, Observations, Reminder
from backstory.core.results import MemoryHit, Observation
from backstory.curate.observations import observations
from backstory.distill.operations import refresh_derived
from backstory.home import Home
from backstory.local.given import Given
from backstory.local.instructions import Instructions
from backstory.local.layout import Layout
from backstory.recall.operations import recall
from backstory.retain.imports import import_files
from backstory.retain.operations import retain

SESSIONS = Path(__file__).with_name("sessions")
FIRST_SESSION = Path(__file__).with_name("first_session.jsonl")
PROJECT = "billing"
NOTE = "Money is integer cents, never floats."
QUESTION = "why no Redis lock"
COMMAND, ERROR = "alembic upgrade head", "FAILED: Multiple head revisions are present"


@dataclass(frozen=True)
class Example:
    gist: str
    learned: list[Observation]
    brief: str
    reminder: str
    hits: list[MemoryHit]


def run_example() -> Example:
    with tempfile.TemporaryDirectory(prefix="backstory-example-") as scratch:
        home = Home(scratch, embeddings="off")  # an example should download nothing
        import_files(home, [FIRST_SESSION, SESSIONS], project=PROJECT)
        [latest] = recall(home, limit=1).hits
        retain(home, NOTE, project=PROJECT, occurred_at=latest.occurred_at)
        next_day = latest.occurred_at + timedelta(hours=18)
        bank = home.locate(project=PROJECT).bank
        refresh_derived(bank, [PROJECT])
        return Example(
            gist=latest.text,
            learned=observations(home, project=PROJECT),
            brief=context(home, project=PROJECT, branch=latest.branch, now=next_day),
            reminder=_after_the_error(bank.layout),
            hits=recall(home, QUESTION, limit=2).hits,
        )


def _after_the_error(layout: Layout) -> str:
    with Given(layout, PROJECT, "a later session") as given:
        reminder = Reminder(given, "", Instructions("", ""))
        matches = Observations(layout.observations(PROJECT)).triggered(ERROR)
        reminder.offer_best(matches, 1, BUDGET_FAILURE)
        return reminder.record("after a failure")
