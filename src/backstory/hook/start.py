"""SessionStart: give the new session its brief."""

from __future__ import annotations

import json
import sys
import time

from backstory.hook.visit import Visit
from backstory.lean.aliases import owner, read_aliases, recognise
from backstory.lean.brief import BRIEF_CHARS, compose
from backstory.lean.files import names_in, read_json, stamp, write_file
from backstory.lean.layout import GLOBAL, Layout

WAIT_SECONDS = 2


def start(visit: Visit) -> None:
    layout, project = visit.layout, visit.project
    # A known folder with another repository in it, or the same one restored from a backup.
    doubtful = not visit.known_project and owner(visit.aliases, "folders", visit.checkout.main)
    backlog = names_in(layout.pending, ".json")
    if (
        doubtful
        or any(name.endswith(visit.event_suffix) for name in backlog)
        or _outdated(layout, project)
        or _outdated(layout, GLOBAL)
    ):
        _catch_up(visit)
        project = recognise(read_aliases(visit.home), visit.checkout) or project
    elif backlog:
        visit.start_worker()

    brief = compose(
        project,
        read_json(layout.fragments(project)).get("fragments"),
        read_json(layout.fragments(GLOBAL)).get("fragments") if project != GLOBAL else None,
        now=time.time(),
        chars=visit.config.get("brief_chars", BRIEF_CHARS),
        branch=visit.checkout.branch,
        session_id=visit.text("session_id"),
        compacted=visit.text("source") == "compact",
    )
    if brief:
        reply = {
            "systemMessage": f"backstory gave this session a brief on {project} "
            "(`backstory context --last` shows it).",
            "hookSpecificOutput": {"hookEventName": "SessionStart", "additionalContext": brief},
        }
        print(json.dumps(reply), file=sys.stdout, flush=True)
        write_file(layout.last_brief(project), brief.encode())


def _outdated(layout: Layout, project: str) -> bool:
    """Whether a person has added or edited a record since the fragments were rendered."""
    unseen = dict.fromkeys(layout.record_folders(project), "")
    stamps = read_json(layout.fragments(project)).get("stamps", unseen)
    return any(stamp(path) != before for path, before in stamps.items())


def _catch_up(visit: Visit) -> None:
    visit.queue("start")
    deadline = time.monotonic() + WAIT_SECONDS
    while names_in(visit.layout.pending, visit.event_suffix) and time.monotonic() < deadline:
        time.sleep(0.01)
