"""Run a coding client as a model, marked so that the run is never taken for a session."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

from backstory.clients import CLIENTS, ClientFailed, Headless, Output
from backstory.llm.choice import Choice
from backstory.llm.exchange import Failure, Request, Response, timed_out
from backstory.llm.interface import Reply
from backstory.local.files import decode_output
from backstory.local.processes import OWN_CALL_MARKER, OWN_CALL_VARIABLE

# These tie a client to the session that backstory itself may be running in.
_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PROJECT_DIR")
# Even with tools off, a client attaches the file that "@path" names. So a look-alike is sent.
_AT = "\N{FULLWIDTH COMMERCIAL AT}"
_RETURNED_AT = re.compile(rf"{_AT}|\\u[fF]{{2}}20")


def send(choice: Choice, request: Request, scratch: str) -> Response:
    """`scratch` is private: clients read settings from the folders above the one they run in."""
    command, word = CLIENTS[choice.model].headless, CLIENTS[choice.model].command
    assert command  # `choose` accepts no other client
    if (program := shutil.which(word)) is None:
        raise Failure("final", f"needs `{word}` on PATH")
    try:
        with TemporaryDirectory("", "backstory-", scratch, ignore_cleanup_errors=True) as name:
            folder = Path(name).absolute()
            arguments = [os.path.abspath(program), *command.arguments(folder)]
            environment = {k: v for k, v in os.environ.items() if k not in _SESSION_VARIABLES}
            environment |= {**command.environment, OWN_CALL_VARIABLE: "1", "PWD": str(folder)}
            try:
                result = _run(arguments, _prompt(request), folder, environment, choice.timeout)
            finally:
                if command.tidy:
                    command.tidy(folder)
    except subprocess.TimeoutExpired:
        raise timed_out(choice.timeout) from None
    except OSError as error:
        raise Failure("final", f"cannot run `{word}`", str(error)) from None
    try:
        return _response(command, *result)
    except ClientFailed as error:
        reason = "failed; check that the client works and is signed in"
        raise Failure("lost", reason, str(error)) from None


def _prompt(request: Request) -> str:
    turns = [m if isinstance(m, str) else f"You replied:\n{m.text}" for m in request.messages]
    return "\n\n".join([OWN_CALL_MARKER, request.system, *turns]).replace("@", _AT)


def _run(
    arguments: list[str], prompt: str, folder: Path, environment: dict[str, str], timeout: float
) -> tuple[int, str, str]:
    # Files, since a pipe stays open for as long as any of the client's children lives.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        with subprocess.Popen(
            arguments,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=folder,
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        ) as process:
            try:
                status = process.wait(timeout)
            except BaseException:
                _end_group(process.pid)
                raise
        stdout.seek(0)
        stderr.seek(0)
        return (
            status,
            decode_output(stdout.read()),
            decode_output(stderr.read()),
        )


def _end_group(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


def _response(command: Headless, status: int, stdout: str, stderr: str) -> Response:
    parts = list(filter(None, map(command.read, _values(stdout))))
    if status != 0:
        for value in _values(stderr):
            command.read(value)  # raises, if the client has put its error there
        raise ClientFailed((stderr.strip() or stdout.strip())[-250:] or f"exit status {status}")
    parts = parts or [Output(stdout)]
    text = next((part.text for part in reversed(parts) if part.text), "")
    last, reply = parts[-1], Reply(_RETURNED_AT.sub("@", text))
    return Response(reply, last.cut, last.input_tokens, last.output_tokens)


def _values(output: str) -> list[Any]:
    """The JSON values that start a line: one long one, or one a line, among any warnings."""
    values = []
    for opening in re.finditer(r"^[{\[]", output, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            values.append(json.JSONDecoder().raw_decode(output, opening.start())[0])
    return values
