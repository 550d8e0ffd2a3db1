"""Run a coding client as a model, marked so that the run is never taken for a session."""

import asyncio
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

from pydantic_ai import ModelMessage, ModelResponse, RequestUsage, TextPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from backstory.clients.client import Client, ClientFailed, Headless, Output
from backstory.clients.table import CLIENTS
from backstory.llm.model import Failure, Model
from backstory.local.files import decode_output
from backstory.local.layout import local
from backstory.local.processes import OWN_CALL_MARKER, OWN_CALL_VARIABLE

# These tie a client to the session that backstory itself may be running in.
_SESSION_VARIABLES = ("CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_PROJECT_DIR")
_SETTINGS = (".json", ".toml", "")
# Even with tools off, a client attaches the file that "@path" names. So a look-alike is sent.
_AT = "\N{FULLWIDTH COMMERCIAL AT}"
_RETURNED_AT = re.compile(rf"{_AT}|\\u[fF]{{2}}20")


def client_model(model: Model) -> FunctionModel:
    async def request(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        prompt = "\n\n".join([OWN_CALL_MARKER, info.instructions or "", *map(_text, messages)])
        try:
            return await _ask(model, prompt.replace("@", _AT))
        except ClientFailed as error:
            reason = "failed; check that the client works and is signed in"
            raise Failure("lost", reason, str(error)) from None

    return FunctionModel(request, model_name=model.name)


def _text(message: ModelMessage) -> str:
    if isinstance(message, ModelResponse):
        return f"You replied:\n{message.text}"
    return "\n\n".join(str(getattr(part, "content", "")) for part in message.parts)


async def _ask(model: Model, prompt: str) -> ModelResponse:
    command, word = CLIENTS[model.model].headless, CLIENTS[model.model].command
    assert command  # `configured_model` accepts no other client
    if (program := shutil.which(word)) is None:
        raise Failure("final", f"needs `{word}` on PATH")
    private = local(model.home, "")  # clients read settings from the folders above their own
    try:
        with TemporaryDirectory("", "backstory-", private, ignore_cleanup_errors=True) as name:
            folder = Path(name).absolute()
            arguments = [os.path.abspath(program), *command.arguments(folder)]
            environment = {k: v for k, v in os.environ.items() if k not in _SESSION_VARIABLES}
            environment |= {**command.environment, OWN_CALL_VARIABLE: "1", "PWD": str(folder)}
            environment |= _own_folder(CLIENTS[model.model], folder)
            try:
                result = await _run(arguments, prompt, folder, environment)
            finally:
                if command.tidy:
                    command.tidy(folder)
    except OSError as error:
        raise Failure("final", f"cannot run `{word}`", str(error)) from None
    return _response(command, *result)


def _own_folder(client: Client, folder: Path) -> dict[str, str]:
    """The variable that gives a client its settings and sign-in, without the person's instructions.

    The files are linked: a copy of a sign-in would be stale once the client had renewed it.
    """
    real = client.folder().absolute()
    if not (client.headless and client.headless.needs_own_folder(real)):
        return {}
    [(variable, rest)] = client.moved_by.items()
    (own := folder / "home" / rest).mkdir(parents=True)
    try:
        for file in real.iterdir():
            if file.suffix in _SETTINGS and file.is_file():
                (own / file.name).symlink_to(file)
    except OSError:  # Windows lets few users make links
        return {}
    return {variable: str(folder / "home")}


async def _run(
    arguments: list[str], prompt: str, folder: Path, environment: dict[str, str]
) -> tuple[int, str, str]:
    # Files, since a pipe stays open for as long as any of the client's children lives.
    with TemporaryFile() as stdin, TemporaryFile() as stdout, TemporaryFile() as stderr:
        stdin.write(prompt.encode(errors="replace"))
        stdin.seek(0)
        process = await asyncio.create_subprocess_exec(
            *arguments,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            cwd=folder,
            env=environment,
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
        try:
            status = await process.wait()
        except BaseException:  # the time is up, or the user has interrupted
            _end_group(process.pid)
            await process.wait()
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


def _response(command: Headless, status: int, stdout: str, stderr: str) -> ModelResponse:
    parts = list(filter(None, map(command.read, _values(stdout))))
    if status != 0:
        for value in _values(stderr):
            command.read(value)  # raises, if the client has put its error there
        raise ClientFailed((stderr.strip() or stdout.strip())[-250:] or f"exit status {status}")
    parts = parts or [Output(stdout)]
    text = next((part.text for part in reversed(parts) if part.text), "")
    last = parts[-1]
    return ModelResponse(
        [TextPart(_RETURNED_AT.sub("@", text))],
        usage=RequestUsage(input_tokens=last.input_tokens, output_tokens=last.output_tokens),
        finish_reason="length" if last.cut else "stop",
    )


def _values(output: str) -> list[Any]:
    """The JSON values that start a line: one long one, or one a line, among any warnings."""
    values = []
    for opening in re.finditer(r"^[{\[]", output, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            values.append(json.JSONDecoder().raw_decode(output, opening.start())[0])
    return values
