"""`backstory-hook CLIENT`: what a coding client runs at each step of a session.

It queues one event or prints what memory has to say, and exits 0 whatever happens: any other status
can make a client reject the prompt, block the tool or take another turn.
"""

import os
import sys

from backstory.hook.call import HookCall, framed, give, read_payload
from backstory.local.given import COMPACTED
from backstory.local.layout import DEFAULT_BANK, Layout, find_home
from backstory.local.processes import OWN_CALL_VARIABLE

USAGE = "usage: backstory-hook CLIENT [--home PATH], with the client's hook JSON on stdin"
_VS_CODE = "GitHub.copilot-chat"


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
        elif OWN_CALL_VARIABLE in os.environ:
            read_payload()  # or the client may report a broken pipe
        else:
            payload = read_payload()
            if client == "cursor" or "cursor_version" in payload:
                _handle_cursor(home, client, payload)
            elif payload.get("parent_agent_id"):
                _handle_subagent(home, client, payload)
            # VS Code can run Claude Code's hooks as well as its own.
            elif client != "claude-code" or _VS_CODE not in str(payload.get("transcript_path")):
                _handle(HookCall(home, client, payload))
    except BaseException as error:
        from backstory.local.problems import announcement, note_failure

        note_failure(home, f"the {client} hook", f"{client} hook: {type(error).__name__}: {error}")
        is_start = payload.get("hook_event_name") in ("SessionStart", "sessionStart")
        if is_start and (alarm := announcement(Layout(home, DEFAULT_BANK))):
            give(client, "SessionStart", framed(alarm), alarm)


def _handle_subagent(home: str, client: str, payload: dict[str, object]) -> None:
    """Its prompt is not the person's, and its work is captured with the session that started it."""
    event = payload.get("hook_event_name", "SubagentStart")  # Copilot names every event but this
    if event in ("SubagentStart", "PreToolUse", "PostToolUse", "PostToolUseFailure"):
        known = {"hook_event_name": event, "session_id": payload["parent_agent_id"]}
        _handle(HookCall(home, client, payload | known))


def _handle_cursor(home: str, named: str, payload: dict[str, object]) -> None:
    from backstory.hook import cursor

    # Cursor also runs Claude Code's hooks, which stand in only where it lacks its own.
    if named != "cursor" and cursor.is_wired():
        return
    calls = [
        HookCall(home, "cursor", cursor.translate(payload, f)) for f in cursor.folders(payload)
    ]
    if any(call.excluded for call in calls):
        return
    call = next((call for call in calls if call.mapped), calls[0])
    call.bank_named |= len(calls) > 1  # its transcript cannot tell the folders apart
    if not call.text("transcript_path"):  # transcripts are off, so the payloads are all there is
        match call.text("hook_event_name"):
            case "UserPromptSubmit":
                call.queue("pre_compact")
            case "AfterResponse":
                call.queue("stop")
    _handle(call)


def _handle(call: HookCall) -> None:
    call.note_whereabouts()
    if call.excluded:
        return
    match call.text("hook_event_name"):
        case "SessionStart":
            from backstory.hook.start import start

            start(call)
        case "Stop" | "AfterAgent":
            call.queue_in_each_bank("stop")
        case "SessionEnd":
            call.queue_in_each_bank("stop", last=True)
        case "PreCompact":
            call.queue_in_each_bank("pre_compact")
            with call.given() as given:  # Cursor tells of a compaction in no other way
                given.add(COMPACTED)
        case "UserPromptSubmit" | "BeforeAgent":
            _remind(call, "prompt")
        case "PreToolUse" | "PostToolUse" | "PostToolUseFailure" | "AfterTool":
            _remind(call, "tool")
        case "SubagentStart":
            _remind(call, "subagent")
        case "":
            raise ValueError("the payload has no hook_event_name, so nothing was captured")


def _remind(call: HookCall, moment: str) -> None:
    try:
        call.notice_quiet_sessions()
        if call.likely or call.config.get("reminders") is False:  # in doubt of the project, nothing
            return
        if moment == "prompt":
            from backstory.hook.prompt import remind_of_prompt as remind
        elif moment == "tool":
            from backstory.hook.tools import remind_of_tool as remind
        else:
            from backstory.hook.tools import brief_subagent as remind
        remind(call)
    except Exception as error:  # no session is lost by it, so it raises no alarm
        from backstory.local.problems import log_problem

        log_problem(call.home, f"{call.client} hook, reminder: {type(error).__name__}: {error}")
