"""What a shell command's output proves: what it made, and whether it failed and why."""

import re

from backstory.clients.words import clean
from backstory.core.sessions import Artefact

EXCERPT_LINES = 4
EXCERPT_CHARS = 300

# Where a program's name can stand: after a separator, variables, a launcher and a folder.
_PROGRAM = (
    r"(?:^|[;&|(\n])[ \t]{0,16}(?:\w{1,60}=\S{0,200} ){0,6}"
    r"(?:(?:time|env|sudo|timeout \S{1,8}|uvx|npx|bunx|(?:uv|pipx|poetry) run|bundle exec"
    r"|\S{0,80}python[\d.]* -m) ){0,3}"
    r"(?:[\"'][^\"'\n]{0,200}[/\\]|[^\s;&|(]{0,200}[/\\])?"
)
_OURS = re.compile(_PROGRAM + r"backstory(?:\.exe)?[\"']?(?:\s|$)")
_CHECK = re.compile(
    _PROGRAM + r"(?:pytest|unittest|tox|mypy|pyright|ruff|tsc|eslint|jest|vitest|rspec|make|mvn"
    r"|gradlew?|golangci-lint|(?:go|cargo|npm|pnpm|yarn|bun|deno|mise|just|mix|dotnet|swift)"
    r"(?: run)? (?:test|lint|build|check|vet|clippy|typecheck|compile|ci))\b"
)
_CHECK_FAILED = re.compile(
    r"\n(?:(?:--- )?FAIL(?:ED)?\b|npm (?:ERR!|error)|error(?:\[\w+\])?: |make.{0,8}: \*\*\*|panic: "
    r"|BUILD FAIL|Found [1-9]\d* errors?(?: in|\.)|[1-9]\d* issues?:|\S{1,40} ERROR task failed"
    r"|[= ]{0,80}(?:Tests:? +)?[1-9]\d* (?:failed|failing)\b|\S{1,200}(?: -)? error TS\d"
    r"|✖ \d+ problems? \([1-9]|\S{1,200}\.go:\d+:\d+: )"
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
    r"(?:(?:checkout|switch|worktree add)(?: [^\s;&|]{1,200}){0,2}? (?:-q?[bBcC]|--create)|branch)"
    r" [\"']?(\w[\w./+@-]*)(?![\w./+@>$-])"
)
_SWITCHED = re.compile(r"^Switched to (?:a new )?branch '(\S+)'", re.M)
_PUSHED = re.compile(r"^[ *+]*(?:\[new branch\]|[0-9a-f]+\.{2,3}[0-9a-f]+) +\S+ +-> (\S+)", re.M)
_PULL_REQUEST = re.compile(r"https?://[\w.:/-]{1,200}/(?:pull|merge_requests)/(\d+)")


def runs_backstory(command: str) -> bool:
    return "backstory" in command and _OURS.search(command) is not None


def hides_failure(command: str, output: str) -> bool:
    """Whether a test, lint or build failed, though what followed it made the status 0."""
    if "|" not in command and ";" not in command:
        return False
    return bool(_CHECK.search(command) and _CHECK_FAILED.search("\n" + output))


def excerpt(output: str) -> str:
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


def made_by(command: str, output: str, *, ok: bool) -> list[Artefact]:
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
