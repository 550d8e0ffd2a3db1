"""SessionStart: give the new session its brief."""

from __future__ import annotations

import os
import time

from backstory.brief.compose import cited_ids, compose
from backstory.brief.team import team_lines
from backstory.hook.call import HookCall, framed
from backstory.local.aliases import wider_projects
from backstory.local.config import BRIEF_CHARS
from backstory.local.files import names_in, read_file, read_json, stamp
from backstory.local.given import BRIEF, COMPACTED, Given, remove_old_words
from backstory.local.layout import FORMAT, GLOBAL, Layout
from backstory.local.problems import announcement, log_problem, wiring_notice
from backstory.local.processes import start_worker

WAIT_SECONDS = 2
PAUSED = "Capture is paused, so nothing is remembered until `backstory resume`."
_OCCASIONS = {"resume": "on resuming", "compact": "after a compaction"}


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
    names = [project, *wider_projects(call.aliases, project, call.checkout)]
    # Until a store is upgraded, `global` may hold the home folder's sessions.
    names = [name for name in names if name != GLOBAL or not _is_old(layout)]
    caches = {name: read_json(layout.brief_cache(name)).get("lines") for name in names}
    alarm = announcement(layout) or wiring_notice(call.home, call.client)
    chars = call.config.get("brief_chars", BRIEF_CHARS)
    resumed = call.text("source") == "resume"  # its context still holds what it was given
    brief = compose(
        project,
        caches.pop(project, None),
        caches.values(),
        now=time.time(),
        loaded=call.instructions(),
        chars=min(chars, BRIEF_CHARS) - len(framed(alarm)) if alarm else chars,
        branch=call.checkout.branch,
        folder=call.checkout.folder,
        session_id=call.session_id,
        compacted=call.text("source") == "compact",
        reminders=call.config.get("reminders") is not False,
        team=team_lines(call.shared()),
        given=_already_given(call) if resumed else (),
    )
    given = f"backstory gave this session a brief on {project}"
    notices = (
        brief and f"{given} (`backstory context --last` shows it).",
        alarm,
        (PAUSED if brief else f"backstory: {PAUSED}") * call.paused,
    )
    call.give(framed(alarm) + brief, " ".join(filter(None, notices)))
    try:
        if brief or os.path.exists(layout.given(call.session_id)):
            _record(call, project, brief)
        call.mark_open(True)
        call.notice_quiet_sessions()
    except OSError as error:  # the reply is out, and there must be no second
        log_problem(call.home, f"{call.client} hook: {error}")


def _already_given(call: HookCall) -> set[str]:
    try:
        with call.given() as given:
            return given.ids
    except OSError:  # twice is better than never
        return set()


def _record(call: HookCall, project: str, brief: str) -> None:
    source = call.text("source")
    with Given(call.layout, project, call.session_id) as given:
        if source != "resume":
            given.add(COMPACTED)
        given.add(BRIEF, brief, cited_ids(brief), _OCCASIONS.get(source, "at the start"))
    remove_old_words(call.layout, project)


def _is_old(layout: Layout) -> bool:
    return (read_file(layout.format) or b"").strip() not in (b"", b"%d" % FORMAT)


def _outdated(layout: Layout, project: str) -> bool:
    """Whether a person has added or edited a record since the brief cache was rendered."""
    unseen = dict.fromkeys(layout.record_folders(project), "")
    cache = read_json(layout.brief_cache(project))
    stamps = cache["stamps"] if "lines" in cache else unseen
    return any(stamp(os.path.join(layout.root, path)) != was for path, was in stamps.items())


def _catch_up(call: HookCall) -> None:
    try:
        call.queue("start")
    except OSError:  # an old brief is better than none, and it will tell of the trouble
        return
    deadline = time.monotonic() + WAIT_SECONDS
    while names_in(call.layout.pending, call.event_suffix) and time.monotonic() < deadline:
        time.sleep(0.01)
