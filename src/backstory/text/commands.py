"""What a line typed into a shell does: which programs it runs, and which of them are checks."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Check = Literal["test", "lint", "build", "typecheck"]

_READ = 600  # characters of a line

# Programs that check, by their own name or by that of the task that they are given.
_TOOLS: dict[str, Check] = {
    **dict.fromkeys(("pytest", "unittest", "tox", "jest", "vitest"), "test"),
    **dict.fromkeys(("rspec", "phpunit", "ctest"), "test"),
    **dict.fromkeys(("ruff", "eslint", "golangci-lint"), "lint"),
    **dict.fromkeys(("mypy", "pyright", "tsc"), "typecheck"),
}
_TASKS: dict[str, Check] = {
    **dict.fromkeys(("test", "verify"), "test"),
    **dict.fromkeys(("lint", "vet", "clippy", "check"), "lint"),
    **dict.fromkeys(("build", "compile"), "build"),
    "typecheck": "typecheck",
}
_BUILDERS = "make|mvn|gradlew?"
_RUNNERS = f"{_BUILDERS}|go|cargo|npm|pnpm|yarn|bun|deno|mise|just|mix|dotnet|swift"

# Where a program's name can stand: after a separator, variables, a launcher and a folder.
_START = (
    r"(?:^|[;&|(\n])[ \t]{0,16}(?:\w{1,60}=\S{0,200} ){0,6}"
    r"(?:(?:time|env|sudo|timeout \S{1,8}|uvx|npx|bunx|(?:uv|pipx|poetry) run|bundle exec"
    r"|\S{0,80}python[\d.]* -m) ){0,3}"
    r"(?:[\"'][^\"'\n]{0,200}[/\\]|[^\s;&|(]{0,200}[/\\])?"
)
_OURS = re.compile(_START + r"backstory(?:\.exe)?[\"']?(?:\s|$)")
_CHECK = re.compile(
    rf"{_START}(?:(?P<tool>{'|'.join(_TOOLS)})"
    rf"|(?:{_RUNNERS})(?: run)? (?:(?P<task>{'|'.join(_TASKS)})|ci)|{_BUILDERS})\b"
)
_FETCH = re.compile(
    r"\b(?:curl|wget|Invoke-WebRequest)\b[^\n]{0,300}?https?://(?!localhost|127\.|\[::1])"
)
_LOOKING = re.compile(
    r"(?:cd|ls|cat|echo|grep|rg|find|head|tail|wc|sed|pwd|which|sleep|test|diff|true|for|do|done|if"
    r"|then|else|fi|export"
    r"|git(?: (?:status|diff|log|show|branch|ls-tree|rev-parse|grep|cat-file)|$))\b"
)

# Quotations, substitutions, comments and continued lines.
_NOT_SYNTAX = re.compile(
    r"""'[^']*'?|"(?:\\.|[^"\\])*"?|\$\([^()]*\)|(?<!\S)#[^\n]*|\\\n""", re.DOTALL
)
_HERE_DOCUMENT = re.compile(r"<<[^\n]*")
_STEP = re.compile(r"&&|\|\||(?:(?!&&|\|\|)[^;\n()])+")
_PIPED = re.compile(r"\d?>[>&]? *[^\s;|&]+|((?:(?!\d?>)[^;|&\n()])+)")
_OUTPUT = re.compile(r" +(?:\d?>|\|)")
_PROGRAM = re.compile(r"(?:\w+=\S* *)*+([\w./-]+(?: (?:-m )?[a-z][\w:-]*(?![\w./=:-])){0,2})")
_TRIMMING = re.compile(r" 2>&1| \| ?(?:head|tail)\b[^|;&]*$")


class Command(NamedTuple):
    """One of a line's commands."""

    text: str  # without what becomes of its output
    program: str  # with its subcommands: `go test`
    check: Check | None


def commands(line: str) -> Iterator[Command]:
    line = line[:_READ]
    syntax = _syntax(line)
    for step in _STEP.finditer(syntax):
        output = _OUTPUT.search(syntax, step.start(), step.end())
        span = slice(step.start(), output.start() if output else step.end())
        if named := _PROGRAM.match(syntax[span].lstrip()):
            name = " ".join(named[1].split()[:2]) if named[1].startswith("git ") else named[1]
            text = " ".join(line[span].replace("\\\n", " ").split())
            yield Command(text, name, _check(text))


def checks(line: str) -> list[tuple[str, Check]]:
    """The line's tests, lints and builds, each with its kind."""
    return [(command.text, command.check) for command in commands(line) if command.check]


def may_check(line: str) -> bool:
    """Whether a check, or a build tool with any task, stands anywhere in it, even in a script."""
    return _CHECK.search(line) is not None


def program(line: str) -> str:
    """`go test` of `cd x && go test ./... | tail`. Empty if the line only looks around."""
    names = (command.program for command in commands(line))
    return " && ".join(dict.fromkeys(name for name in names if not _LOOKING.match(name)))


def pipeline(line: str) -> list[str]:
    """All of a line's commands, those that are piped into as well, without redirections."""
    line = line[:_READ]
    spans = (found.span() for found in _PIPED.finditer(_syntax(line)) if found[1])
    return [text for start, end in spans if (text := " ".join(line[start:end].split()))]


def runs_again(line: str, later: str) -> bool:
    """Whether the later line runs the line's main program, with whatever options."""
    names = [command.program for command in commands(line) if command.program != "cd"]
    main = next((name for name in names if not _LOOKING.match(name)), "".join(names[-1:]))
    return any(command.program == main for command in commands(later))


def has_own_status(line: str) -> bool:
    """After a pipe or a semicolon, the exit status is that of another program."""
    return not re.search(r"[|;\n]", _syntax(line).strip())


def runs_backstory(line: str) -> bool:
    return "backstory" in line and _OURS.search(line) is not None


def reads_web(line: str) -> bool:
    return "://" in line and _FETCH.search(line) is not None


def bare(line: str) -> str:
    """Without what only trims its output."""
    return _TRIMMING.sub("", " ".join(line[:_READ].split()))


def _check(command: str) -> Check | None:
    found = _CHECK.match(command)
    return (_TOOLS.get(found["tool"]) or _TASKS.get(found["task"])) if found else None


def _syntax(line: str) -> str:
    """The line with blanks of the same length for whatever cannot end a command."""
    blanked = _NOT_SYNTAX.sub(lambda m: ("'" if m[0][0] in "'\"$" else " ") * len(m[0]), line)
    document = _HERE_DOCUMENT.search(blanked)
    return blanked[: document.end()] if document else blanked
