"""SessionStart: give the new session its brief."""

from __future__ import annotations

import os
import time

from backstory.hook.reply import framed
from backstory.hook.visit import Visit
from backstory.lean.brief import BRIEF_CHARS, cited_ids, compose
from backstory.lean.detach import start_worker
from backstory.lean.failures import announcement
from backstory.lean.files import names_in, read_json, stamp, write_file
from backstory.lean.layout import GLOBAL, Layout
from backstory.lean.problems import log_problem

WAIT_SECONDS = 2
PAUSED = "Capture is paused, so nothing is remembered until `backstory resume`."


def start(visit: Visit) -> None:
    backlog = names_in(visit.layout.pending, ".json")
    if (
        visit.likely
        or any(name.endswith(visit.event_suffix) for name in backlog)
        or _outdated(visit.layout, visit.project)
        or _outdated(visit.layout, GLOBAL)
    ):
        _catch_up(visit)
        visit = Visit(visit.home, visit.client, visit.payload)
    elif backlog:
        start_worker(visit.home, visit.bank)

    # If there is still doubt, no project's brief is better than another's.
    layout, project = visit.layout, GLOBAL if visit.likely else visit.project
    alarm, chars = announcement(layout), visit.config.get("brief_chars", BRIEF_CHARS)
    brief = compose(
        project,
        read_json(layout.fragments(project)).get("fragments"),
        read_json(layout.fragments(GLOBAL)).get("fragments") if project != GLOBAL else None,
        now=time.time(),
        chars=min(chars, BRIEF_CHARS) - len(framed(alarm)) if alarm else chars,
        branch=visit.checkout.branch,
        session_id=visit.session_id,
        compacted=visit.text("source") == "compact",
    )
    given = f"backstory gave this session a brief on {project}"
    notices = (
        brief and f"{given} (`backstory context --last` shows it).",
        alarm,
        (PAUSED if brief else f"backstory: {PAUSED}") * visit.paused,
    )
    if any(notices):
        visit.give(framed(alarm) + brief, " ".join(filter(None, notices)))
    try:
        if brief:
            write_file(layout.last_brief(project), brief.encode())
            visit.record_given(cited_ids(brief))
        visit.mark_open(True)
    except OSError as error:  # the reply is out, and there must be no second
        log_problem(visit.home, f"{visit.client} hook: {error}")


def _outdated(layout: Layout, project: str) -> bool:
    """Whether a person has added or edited a record since the fragments were rendered."""
    unseen = dict.fromkeys(layout.record_folders(project), "")
    stamps = read_json(layout.fragments(project)).get("stamps", unseen)
    return any(stamp(os.path.join(layout.root, path)) != was for path, was in stamps.items())


def _catch_up(visit: Visit) -> None:
    try:
        visit.queue("start")
    except OSError:  # an old brief is better than none, and it will tell of the trouble
        return
    deadline = time.monotonic() + WAIT_SECONDS
    while names_in(visit.layout.pending, visit.event_suffix) and time.monotonic() < deadline:
        time.sleep(0.01)
