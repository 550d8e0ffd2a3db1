"""Cursor's payloads, put into the words that the other clients share."""

import os

from backstory.local.files import read_file

_EVENTS = {
    "sessionStart": "SessionStart",
    "beforeSubmitPrompt": "UserPromptSubmit",
    "afterAgentResponse": "AfterResponse",
    "postToolUse": "PostToolUse",
    "postToolUseFailure": "PostToolUseFailure",
    "stop": "Stop",
    "preCompact": "PreCompact",
    "sessionEnd": "SessionEnd",
}


def is_wired() -> bool:
    return b"backstory-hook" in (read_file(os.path.expanduser("~/.cursor/hooks.json")) or b"")


def folders(payload: dict[str, object]) -> list[str]:
    """The workspace's folders, never none. The hook itself runs in ~/.cursor."""
    listed = payload.get("workspace_roots")
    roots = [r for r in listed if r and isinstance(r, str)] if isinstance(listed, list) else []
    # On Windows they are the paths of URLs: /c:/Users/...
    roots = [root[1:] if root[0] == "/" and root[2:3] == ":" else root for root in roots]
    named = payload.get("cwd") or os.environ.get("CURSOR_PROJECT_DIR")
    return roots or [str(named or os.path.expanduser("~"))]


def translate(payload: dict[str, object], folder: str) -> dict[str, object]:
    event = str(payload.get("hook_event_name") or "")
    session = payload.get("conversation_id") or payload.get("session_id")
    common = {"hook_event_name": _EVENTS.get(event, event), "session_id": session, "cwd": folder}
    if event.startswith("postToolUse"):
        tool = {"tool_response": payload.get("tool_output"), "error": payload.get("error_message")}
        return payload | common | tool
    return common | {
        "transcript_path": payload.get("transcript_path") or _find_transcript(folder, session),
        "prompt": payload.get("prompt"),
        "last_assistant_message": payload.get("text"),
        "stop_hook_active": bool(payload.get("loop_count")),
    }


def _find_transcript(folder: str, session: object) -> str | None:
    """Cursor's command-line agent writes one, and does not always say where."""
    import re  # slow to import

    slug = re.sub("[^a-zA-Z0-9]+", "-", folder).strip("-")
    base = os.path.expanduser(f"~/.cursor/projects/{slug}/agent-transcripts")
    name = os.path.basename(str(session))
    paths = (f"{base}/{name}/{name}.jsonl", f"{base}/{name}.jsonl")
    return next(filter(os.path.isfile, paths), None)
