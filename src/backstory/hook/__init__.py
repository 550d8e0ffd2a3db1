"""`backstory-hook CLIENT`: what a coding client runs as a session starts, stops or compacts.

It queues one event or prints the brief, and exits 0 whatever happens: any other status can make
a client reject the prompt or take another turn.
"""

import os
import sys

from backstory.hook import reply
from backstory.hook.payload import read_payload
from backstory.hook.visit import Visit
from backstory.lean import own_call
from backstory.lean.failures import announcement, note_failure
from backstory.lean.layout import DEFAULT_BANK, Layout, find_home

USAGE = "usage: backstory-hook CLIENT [--home PATH], with the client's hook JSON on stdin"


def main() -> None:
    try:
        _run(*sys.argv[1:])
    finally:
        os._exit(0)  # also spares the interpreter's shutdown; nothing is left in a buffer


def _run(client: str = "", *options: str) -> None:
    home = find_home(options[1] if len(options) > 1 and options[0] == "--home" else None)
    payload: dict[str, object] = {}
    try:
        if not client or client.startswith("-"):
            sys.stderr.write(f"{USAGE}\n")
        elif own_call.VARIABLE in os.environ:
            read_payload()  # or the client may report a broken pipe
        else:
            payload = read_payload()
            if client == "cursor" or "cursor_version" in payload:
                _handle_cursor(home, client, payload)
            else:
                _handle(Visit(home, client, payload))
    except BaseException as error:
        note_failure(home, f"the {client} hook", f"{client} hook: {type(error).__name__}: {error}")
        is_start = payload.get("hook_event_name") in ("SessionStart", "sessionStart")
        if is_start and (alarm := announcement(Layout(home, DEFAULT_BANK))):
            reply.give(client, "SessionStart", reply.framed(alarm), alarm)


def _handle_cursor(home: str, named: str, payload: dict[str, object]) -> None:
    from backstory.hook import cursor

    # Cursor also runs Claude Code's hooks, which stand in only where it lacks its own.
    if named != "cursor" and cursor.is_wired():
        return
    visits = [Visit(home, "cursor", cursor.translate(payload, f)) for f in cursor.folders(payload)]
    if any(visit.excluded for visit in visits):
        return
    visit = visits[0]
    if not visit.text("transcript_path"):  # transcripts are off, so the payloads are all there is
        match visit.text("hook_event_name"):
            case "UserPromptSubmit":
                visit.queue("pre_compact")
            case "AfterResponse":
                visit.queue("stop")
    _handle(visit)


def _handle(visit: Visit) -> None:
    if visit.excluded:
        return
    match visit.text("hook_event_name"):
        case "SessionStart":
            from backstory.hook.start import start

            start(visit)
        case "Stop" | "AfterAgent":
            visit.queue("stop")
        case "SessionEnd":
            visit.queue("stop", last=True)
        case "PreCompact":
            visit.queue("pre_compact")
        case "UserPromptSubmit" | "BeforeAgent" if visit.config.get("recall_on_prompt") is True:
            from backstory.hook.prompt import remind

            remind(visit)
        case "":
            raise ValueError("the payload has no hook_event_name, so nothing was captured")
