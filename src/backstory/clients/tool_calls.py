"""Tool calls, whatever the client: what is kept of one, and what a command's output proves."""

import posixpath
import re
import shlex
from functools import lru_cache
from typing import Any, Literal

from msgspec import Struct

from backstory.clients.json_entries import dicts_of, fields, string
from backstory.clients.message_text import clean
from backstory.core.sessions import Artefact, Call
from backstory.text.commands import may_check, runs_backstory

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
_MEMORY_TOOL = re.compile(
    r"(?:^|[_.-])memory_(?:recall|expand|reflect|list|capture|supersede|close_thread|status)$"
)
_TARGETS = (
    *("command", "cmd", "file_path", "notebook_path", "absolute_path", "filePath", "url", "query"),
    *("pattern", "path", "dir_path", "skill", "title", "description", "prompt", "text", "id"),
)
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.M)

EXCERPT_LINES = 4
EXCERPT_CHARS = 300

_CHECK_FAILED = re.compile(
    r"\n(?:(?:--- )?FAIL(?:ED)?\b|npm (?:ERR!|error)|error(?:\[\w+\])?: |make.{0,8}: \*\*\*|panic: "
    r"|BUILD FAIL|Found [1-9]\d* errors?(?: in|\.)|[1-9]\d* issues?:|\S{1,40} ERROR task failed"
    r"|[= ]{0,80}(?:Tests:? +)?[1-9]\d* (?:failed|failing)\b|\S{1,200}(?: -)? error TS\d"
    r"|✖ \d+ problems? \([1-9]|\S{1,200}\.go:\d+:\d+: )"
)
_MISUSED = re.compile(
    r"\s*(?:\S{1,40}: ){0,3}?(?:(\S{1,40}): (?:(?:illegal|invalid|unrecognized) option|command not)"
    r"|command not found: (\S{1,40}))"
)
_INFORMATIVE = re.compile(
    r"(?:error|fail(?:ed|ure)?|fatal|panic|exception|conflict|denied|rejected|cannot|undefined"
    r"|not found|no such)\b|\.\w{1,4}:\d+:"
)

_GIT = re.compile(r"\bgit (?:-[cC] \S{1,200} ){0,4}([a-z-]+)")
_SCRATCH = re.compile(r"\bmktemp\b|\bcd [\"']?(?:(?:/private)?/tmp\b|\$\{?TMPDIR)")
_COMMITTING = {"commit", "cherry-pick", "revert", "merge", "rebase"}
_COMMIT = re.compile(r"^\[(?:detached )?\S+ (?:\(\S+\) )?([0-9a-f]{7,40})\] (.*)", re.M)
_LOGGED = re.compile(r"^([0-9a-f]{7,40}) (?:\(HEAD[^)\n]*\) )?(.+)", re.M)
_NEW_BRANCH = re.compile(
    r"\bgit (?:-C \S{1,200} )?"
    r"(?:(?:checkout|switch|worktree add)(?: [^\s;&|]{1,200}){0,2}? (?:-q?[bBcC]|--create)"
    r"|branch(?!(?: [\w\"'][^\s>]*){3}))"  # with more words, it is a sentence of a commit's message
    r" [\"']?(\w[\w./+@-]*)(?![\w./+@>$-])"
)
_SWITCHED = re.compile(r"^Switched to (?:a new )?branch '(\S+)'", re.M)
_PUSHED = re.compile(r"^[ *+]*(?:\[new branch\]|[0-9a-f]+\.{2,3}[0-9a-f]+) +\S+ +-> (\S+)", re.M)
_PULL_REQUEST = re.compile(r"https?://[\w.:/-]{1,200}/(?:pull|merge_requests)/(\d+)")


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
    if runs_backstory(command):
        return Pending(name, "memory", _NOTE.sub(r"\1 …", command))
    return Pending(name, "run", command)


def edit(name: str, paths: list[str], folder: str | None) -> Pending:
    files = tuple(dict.fromkeys(clean(relative(p, folder))[:MAX_TARGET] for p in paths if p))
    return Pending(name, "edit", "\n".join(files), files)


def finish(pending: Pending, outcome: Outcome, output: str) -> Call:
    made: list[Artefact] = []
    if pending.action in ("run", "memory") and outcome != "rejected":
        made = _made_by(pending.text, output, ok=outcome == "ok")
        if outcome == "ok" and _hides_failure(pending.text, output):
            outcome = "failed"
    elif outcome == "ok" and pending.files:
        made = [Artefact("file", path) for path in pending.files]
    elif outcome == "ok" and pending.name.endswith("create_pull_request"):
        made = pull_requests(output)[:1]
    # What our own tools print is memory already, even in an error.
    erred = outcome == "failed" or (outcome == "rejected" and pending.is_mcp)
    error = _excerpt(output) if erred and pending.action != "memory" else ""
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
    for asked in dicts_of(fields(arguments).get("questions")):
        choices = " / ".join(str(each.get("label", "")) for each in dicts_of(asked.get("options")))
        lines.append(f"{asked.get('question', '')} ({choices})".removesuffix(" ()"))
    return "\n".join(lines)


def answers(result: Any) -> str:
    """The person's replies, a line for each question."""
    lines = []
    for reply in fields(fields(result).get("answers")).values():
        reply = reply.get("answers", "") if isinstance(reply, dict) else reply
        lines.append(", ".join(map(str, reply)) if isinstance(reply, list) else str(reply))
    return "\n".join(lines)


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


def _hides_failure(command: str, output: str) -> bool:
    """Whether a check failed or a program was misused, though what followed made the status 0."""
    if "|" not in command and ";" not in command:
        return False
    if (misused := _MISUSED.match(output)) and (misused[1] or misused[2]) in command.split():
        return True
    if " 0 fail" in output:  # then the errors are those that passing tests provoke
        output = output.replace("error: ", "")
    return may_check(command) and _CHECK_FAILED.search("\n" + output) is not None


def _excerpt(output: str) -> str:
    """The few lines that say what went wrong. Redacted whole, as a cut could split a secret."""
    text = clean(output.replace("<tool_use_error>", "").replace("</tool_use_error>", ""))
    lines = [line for line in map(str.strip, text.splitlines()) if line]
    if len(lines) > 1 and lines[0].startswith("Exit code"):
        del lines[0]
    chosen: dict[str, None] = {}
    for line in lines:
        if _INFORMATIVE.search(line[:EXCERPT_CHARS].lower()):
            chosen[line] = None
            if len(chosen) == EXCERPT_LINES:
                break
    return "\n".join(chosen or lines[-EXCERPT_LINES:])[:EXCERPT_CHARS]


def _made_by(command: str, output: str, *, ok: bool) -> list[Artefact]:
    """The branches, commits, pushes and pull requests of a command, even one that failed later."""
    made: list[Artefact] = []
    verbs = set(_GIT.findall(command)) if "git " in command else set()
    if "init" in verbs and _SCRATCH.search(command):
        return made  # an experiment in a throwaway repository is no part of the project
    if verbs & {"checkout", "switch", "worktree", "branch"}:
        made += [
            Artefact("branch", name)
            for name in _NEW_BRANCH.findall(command)
            if f"new branch '{name}'" in output or (ok and "fatal:" not in output)
        ]
    if verbs & _COMMITTING:
        output = clean(output)
        commits = _COMMIT.findall(output)
        if not commits and {"commit", "log"} <= verbs:
            # A quiet commit prints nothing, but the log that follows shows its subject.
            commits = [found for found in _LOGGED.findall(output)[:1] if found[1] in command]
        made += [Artefact("commit", sha[:12], subject.strip()) for sha, subject in commits]
    if "push" in verbs:
        # A fetch prints the same lines, under "From".
        report = ("\n" + output).split("\nTo ", 1)[-1].partition("\nFrom ")[0]
        made += [Artefact("push", clean(name)) for name in _PUSHED.findall(report)]
    if ("gh pr create" in command or "glab mr create" in command) and "already ex" not in output:
        made += pull_requests("\n".join(re.findall(r"^ *https?://\S+", clean(output), re.M)))
    return list(dict.fromkeys(made))


def pull_requests(text: str) -> list[Artefact]:
    return [Artefact("pr", url[1], url[0]) for url in _PULL_REQUEST.finditer(text)]


def branch_after(command: str, output: str) -> str | None:
    """The branch that a command moved to."""
    moves = _SWITCHED.findall(output) if "Switched to" in output and "git " in command else []
    return clean(moves[-1]) if moves else None
