"""SessionStart: give the new session its brief."""

from __future__ import annotations

import os
import time

from backstory.brief.compose import cited_ids, compose
from backstory.hook.call import HookCall, framed
from backstory.local.config import BRIEF_CHARS
from backstory.local.files import names_in, read_file, read_json, stamp, write_file
from backstory.local.layout import FORMAT, GLOBAL, Layout
from backstory.local.problems import announcement, log_problem
from backstory.local.processes import start_worker

WAIT_SECONDS = 2
PAUSED = "Capture is paused, so nothing is remembered until `backstory resume`."


def start(call: HookCall) -> None:
    backlog = names_in(call.layout.pending, ".json")
    if (
        call.likely
        or _is_old(call.layout)
        or any(name.endswith(call.event_suffix) for name in backlog)
        or _outdated(call.layout, call.project)
        or _outdated(call.layout, GLOBAL)
    ):
        _catch_up(call)
        call = HookCall(call.home, call.client, call.payload)
    elif backlog:
        start_worker(call.home, call.bank)

    # If there is still doubt, no project's brief is better than another's.
    layout, project = call.layout, GLOBAL if call.likely else call.project
    # Until a store is upgraded, `global` may hold the home folder's sessions.
    shared = None if _is_old(layout) else read_json(layout.brief_cache(GLOBAL)).get("fragments")
    alarm, chars = announcement(layout), call.config.get("brief_chars", BRIEF_CHARS)
    brief = compose(
        project,
        shared if project == GLOBAL else read_json(layout.brief_cache(project)).get("fragments"),
        shared if project != GLOBAL else None,
        now=time.time(),
        chars=min(chars, BRIEF_CHARS) - len(framed(alarm)) if alarm else chars,
        branch=call.checkout.branch,
        session_id=call.session_id,
        compacted=call.text("source") == "compact",
    )
    given = f"backstory gave this session a brief on {project}"
    notices = (
        brief and f"{given} (`backstory context --last` shows it).",
        alarm,
        (PAUSED if brief else f"backstory: {PAUSED}") * call.paused,
    )
    if any(notices):
        call.give(framed(alarm) + brief, " ".join(filter(None, notices)))
    try:
        if brief:
            write_file(layout.last_brief(project), brief.encode())
            call.record_given(cited_ids(brief))
        call.mark_open(True)
    except OSError as error:  # the reply is out, and there must be no second
        log_problem(call.home, f"{call.client} hook: {error}")


def _is_old(layout: Layout) -> bool:
    return (read_file(layout.format) or b"").strip() not in (b"", b"%d" % FORMAT)


def _outdated(layout: Layout, project: str) -> bool:
    """Whether a person has added or edited a record since the brief cache were rendered."""
    unseen = dict.fromkeys(layout.record_folders(project), "")
    stamps = read_json(layout.brief_cache(project)).get("stamps", unseen)
    return any(stamp(os.path.join(layout.root, path)) != was for path, was in stamps.items())


def _catch_up(call: HookCall) -> None:
    try:
        call.queue("start")
    except OSError:  # an old brief is better than none, and it will tell of the trouble
        return
    deadline = time.monotonic() + WAIT_SECONDS
    while names_in(call.layout.pending, call.event_suffix) and time.monotonic() < deadline:
        time.sleep(0.01)
