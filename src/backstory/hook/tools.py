"""Before and after a tool, and at a subagent's start: give the observations that are called for.

The reply is only ever context. It never blocks a tool, and says nothing of permissions.
"""

from __future__ import annotations

import os

from backstory.brief.reminders import BUDGET_FAILURE, BUDGET_TOOL, Observations, Reminder
from backstory.hook.call import HookCall
from backstory.local import quick_json
from backstory.local.aliases import wider_projects
from backstory.local.given import BRIEF

_MOST = 2
_SUBAGENT_CHARS = 1500
_END_CHARS = 1500  # of a long command or output, only this much of each end is matched

_ASK_FIRST = ("claude-code", "codex")  # the others take context only after a tool
_PATH_KEYS = ("file_path", "filePath", "absolute_path", "notebook_path", "path")
_PATCH_HEADS = ("*** Update File: ", "*** Add File: ", "*** Delete File: ")
_OUTPUT_KEYS = (
    "output",
    "stdout",
    "stderr",
    "llmContent",
    "text_result_for_llm",
    "error",
    "message",
)
_STATUS_KEYS = ("exit_code", "exitCode")
_STATUS_HEADS = ("exit code", "process exited with code", "command exited with code")
# Codex does not say whether a command failed, so its output has to.
_SIGNS_OF_FAILURE = (
    *("error", "fail", "fatal", "traceback", "exception", "panic", "not found", "no such"),
    *("denied", "cannot", "can't", "unable", "invalid", "illegal", "unrecognized", "unknown"),
    *("refused", "missing", "usage:", "err!", "timed out", "could not", "rejected"),
)
_VIEWERS = ("cat", "sed", "head", "tail", "nl", "grep", "rg", "git diff", "git show", "git log")


def observations(call: HookCall) -> list[Observations]:
    projects = [call.project, *wider_projects(call.aliases, call.project, call.checkout)]
    own = [Observations(call.layout.observations(project)) for project in projects]
    if not (shared := call.shared()):
        return own
    from backstory.brief.team import TeamObservations

    return [*own, TeamObservations(shared, own)]


def remind_of_tool(call: HookCall) -> None:
    command, paths = _subject(call)
    subject = "\n".join([command, *paths])
    if call.text("hook_event_name") == "PreToolUse":
        moment, budget = "before a command" if command else "before using a file", BUDGET_TOOL
    elif (error := _error(call, command)) is not None:
        moment, budget, subject = "after a failure", BUDGET_FAILURE, f"{subject}\n{_ends(error)}"
    elif call.client not in _ASK_FIRST:
        moment, budget = "after a command" if command else "after using a file", BUDGET_TOOL
    else:
        return
    matches = [
        (worth, line, f'matched "{trigger}"')
        for known in observations(call)
        for worth, line, trigger in known.triggered(subject)
    ]
    if matches:
        with call.given() as given:
            reminder = Reminder(given, call.checkout.folder, call.instructions())
            reminder.offer_best(matches, _MOST, budget)
            text = reminder.record(moment)
        call.give(text)


def brief_subagent(call: HookCall) -> None:
    if rules := [line for known in observations(call) for line in known.rules()]:
        with call.given(call.text("agent_id") or os.urandom(4).hex()) as given:
            reminder = Reminder(given, call.checkout.folder, call.instructions())
            for line in rules:
                reminder.offer(line, "the rules", _SUBAGENT_CHARS)
            text = reminder.record("at its start", BRIEF)
        call.give(text)


def _subject(call: HookCall) -> tuple[str, list[str]]:
    """The tool's command, or else its files, from the top of the checkout."""
    arguments = _parsed(call.payload.get("tool_input"))
    if not isinstance(arguments, dict):
        return "", []
    command = arguments.get("command") or ""
    command = " ".join(map(str, command)) if isinstance(command, list) else str(command)
    if call.text("tool_name") == "apply_patch":
        lines = command.splitlines()
        paths = [line.partition(": ")[2] for line in lines if line.startswith(_PATCH_HEADS)]
    elif command:
        return _ends(_without_documents(command)), []
    else:
        paths = [path for path in map(arguments.get, _PATH_KEYS) if isinstance(path, str)]
    cwd, top = call.text("cwd"), os.path.join(call.checkout.folder, "")
    whole = (os.path.realpath(os.path.join(cwd, path.replace("\0", ""))) for path in paths)
    return "", ["/" + path.removeprefix(top).replace("\\", "/") for path in whole]


def _without_documents(command: str) -> str:
    """A here-document is a file's text or a commit's message, and may mention anything."""
    kept, end = [], ""
    for line in command.split("\n"):
        if not end:
            kept.append(line)
            marker = "".join(line.partition("<<")[2].split()[:1]).strip("-'\"\\")
            end = marker if marker.isidentifier() else ""
        elif line.strip() == end:
            end = ""
    return "\n".join(kept)


def _error(call: HookCall, command: str) -> str | None:
    """What a tool that failed has said. None if it did not fail."""
    payload = call.payload
    if call.text("hook_event_name") == "PostToolUseFailure":
        return None if payload.get("is_interrupt") else call.text("error")
    response = _parsed(payload.get("tool_response") or payload.get("tool_result"))
    output = _ends(_output(response))
    if isinstance(response, dict):
        if response.get("error"):
            return output
        for status in map(response.get, _STATUS_KEYS):
            if isinstance(status, int):
                return output if status else None
    if not command:
        return None
    said = output.lower()
    for line in said.split("\n"):
        if line.startswith(_STATUS_HEADS) or (line[:1] == "<" and " with exit code " in line):
            return None if line.rstrip(">").split()[-1] in ("0", "(none)") else output
    if call.client != "codex":
        return None
    if command.startswith(tuple(f"{viewer} " for viewer in _VIEWERS)):
        # A file's text may mention any error. The program's own begins with its name.
        return output if said.startswith((f"{command.split()[0]}: ", "fatal: ")) else None
    return output if any(sign in said for sign in _SIGNS_OF_FAILURE) else None


def _output(response: object) -> str:
    if isinstance(response, dict):
        return "\n".join(filter(None, (_output(response.get(key)) for key in _OUTPUT_KEYS)))
    return response if isinstance(response, str) else ""


def _parsed(value: object) -> object:
    """Cursor gives an object as text."""
    if isinstance(value, str) and value.startswith("{"):
        try:
            parsed = quick_json.first_value(value)
        except (ValueError, RecursionError):
            return value
        if parsed.keys() & {"command", *_PATH_KEYS, *_OUTPUT_KEYS, *_STATUS_KEYS}:
            return parsed
    return value


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _END_CHARS else f"{text[:_END_CHARS]}\n{text[-_END_CHARS:]}"
