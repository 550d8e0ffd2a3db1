"""Tool calls, whatever the client: what each kind of tool does, and what is kept of a call."""

import posixpath
import re
import shlex
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from backstory.clients import shell
from backstory.clients.entries import string
from backstory.clients.words import clean
from backstory.core.sessions import Artefact, Call

Action = Literal["run", "edit", "read", "web", "memory", "other"]
Outcome = Literal["ok", "failed", "rejected"]

MAX_COMMAND = 20_000  # characters
MAX_TARGET = 500

_TOOLS: dict[Action | None, str] = {
    "run": "Bash bash PowerShell shell shell_command exec_command local_shell run_shell_command",
    "edit": "Edit MultiEdit Write NotebookEdit apply_patch write_file replace",
    "read": "Read Grep Glob LS LSP NotebookRead view_image read_file read_many_files glob"
    " list_directory grep_search search_file_content",
    "web": "WebFetch WebSearch web_search web_fetch google_web_search",
    # The agent's own bookkeeping is left out.
    None: "TodoWrite TodoRead TaskCreate TaskUpdate TaskList TaskGet ToolSearch EnterPlanMode"
    " update_plan write_todos update_topic enter_plan_mode",
}
_ACTIONS = {name: action for action, names in _TOOLS.items() for name in names.split()}
_NOTE = re.compile(
    r"""(backstory\S* capture)(?:"(?:\\.|[^"\\])*+"|'[^']*+'|[^;&|"'])*+""", re.DOTALL
)
_MEMORY_TOOL = re.compile(r"(?:^|[_.])memory_(?:recall|expand|reflect|capture|supersede|status)$")
_TARGETS = (
    *("command", "cmd", "file_path", "notebook_path", "absolute_path", "filePath", "url", "query"),
    *("pattern", "path", "dir_path", "skill", "title", "description", "prompt", "text", "id"),
)
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.M)


class Pending(Struct, omit_defaults=True):
    """A call that waits for its result, already cleaned, since a cursor may hold it."""

    name: str
    action: Action
    text: str
    files: tuple[str, ...] = ()
    by_subagent: bool = False

    @property
    def is_mcp(self) -> bool:
        """A server words its own errors, so its refusal is not surely the person's."""
        return self.name.startswith("mcp__")

    @property
    def needs_output(self) -> bool:
        """Whether the output can matter even when the call succeeded."""
        return self.action not in ("edit", "read", "web")


@lru_cache(maxsize=256)
def action_of(name: str) -> Action | None:
    return "memory" if _MEMORY_TOOL.search(name) else _ACTIONS.get(name, "other")


def begin(name: str, arguments: Any, folder: str | None) -> Pending | None:
    """What to keep of a call until its result arrives; None for bookkeeping."""
    action = action_of(name)
    if action is None:
        return None
    if name not in _ACTIONS:
        name = clean(name)[:MAX_TARGET]
    target = _target(arguments)
    if action == "edit":
        patch = arguments.get("input") if isinstance(arguments, dict) else arguments
        return edit(name, _PATCHED.findall(string(patch)) or [target], folder)
    if action == "read":
        return Pending(name, action, clean(relative(target, folder))[:MAX_TARGET])
    if name.endswith("memory_capture"):  # a note is kept once, so that it can be forgotten
        return Pending(name, action, "")
    if action != "run":
        return Pending(name, action, clean(target)[:MAX_TARGET])
    if target.startswith("apply_patch") and (paths := _PATCHED.findall(target)):
        return edit("apply_patch", paths, folder)
    command = clean(target)[:MAX_COMMAND]
    if shell.runs_backstory(command):
        return Pending(name, "memory", _NOTE.sub(r"\1 …", command))
    return Pending(name, "run", command)


def edit(name: str, paths: list[str], folder: str | None) -> Pending:
    files = tuple(dict.fromkeys(clean(relative(p, folder))[:MAX_TARGET] for p in paths if p))
    return Pending(name, "edit", "\n".join(files), files)


def finish(pending: Pending, outcome: Outcome, output: str) -> Call:
    made: list[Artefact] = []
    if pending.action in ("run", "memory") and outcome != "rejected":
        made = shell.made_by(pending.text, output, ok=outcome == "ok")
        if outcome == "ok" and shell.hides_failure(pending.text, output):
            outcome = "failed"
    elif outcome == "ok" and pending.files:
        made = [Artefact("file", path) for path in pending.files]
    elif outcome == "ok" and pending.name.endswith("create_pull_request"):
        made = shell.pull_requests(output)[:1]
    # What our own tools print is memory already, even in an error.
    erred = outcome == "failed" or (outcome == "rejected" and pending.is_mcp)
    error = shell.excerpt(output) if erred and pending.action != "memory" else ""
    return Call(
        name=pending.name,
        action=pending.action,
        outcome=outcome,
        error=error,
        artefacts=tuple(made),
    )


def relative(path: str, folder: str | None) -> str:
    """A path from the session's folder if it lies there. It may come from another system."""
    if path[1:3] == ":\\" or (folder and "\\" in folder):
        path = path.replace("\\", "/")
    if "./" in path:
        path = posixpath.normpath(path)
    if not folder:
        return path
    prefix = folder.replace("\\", "/").rstrip("/") + "/"
    start = path[: len(prefix)]
    within = start == prefix or (prefix[1:2] == ":" and start.lower() == prefix.lower())
    return path[len(prefix) :] if within else path


def questions(arguments: Any) -> str:
    """The questions that an agent put through a tool, a line each, with their choices."""
    lines = []
    for asked in _dicts(arguments, "questions"):
        choices = " / ".join(str(option.get("label", "")) for option in _dicts(asked, "options"))
        lines.append(f"{asked.get('question', '')} ({choices})".removesuffix(" ()"))
    return "\n".join(lines)


def answers(result: Any) -> str:
    """The person's replies, a line for each question."""
    given = result.get("answers") if isinstance(result, dict) else None
    lines = []
    for reply in given.values() if isinstance(given, dict) else ():
        reply = reply.get("answers", "") if isinstance(reply, dict) else reply
        lines.append(", ".join(map(str, reply)) if isinstance(reply, list) else str(reply))
    return "\n".join(lines)


def _dicts(parent: Any, key: str) -> list[dict[str, Any]]:
    items = parent.get(key) if isinstance(parent, dict) else None
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _target(arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return arguments if isinstance(arguments, str) else ""
    for key in _TARGETS:
        value = arguments.get(key)
        if value and isinstance(value, str):
            return value
        if value and isinstance(value, list):
            words = [str(word) for word in value]
            wrapped = len(words) > 2 and words[-2] in ("-c", "-lc", "-Command")
            return words[-1] if wrapped else shlex.join(words)
    return ""
