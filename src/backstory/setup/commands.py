"""The command lines that clients run: writing ours, and salient them from the user's."""

import os
import re
import shlex
import sys
import sysconfig
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from backstory.core.errors import BackstoryError

_WORD = r"""(?:\\.|[^\s'";&|<>()`]|'[^']*'|"[^"]*")++"""


def executable(name: str) -> Path:
    """The script installed with this package. PATH may lack it, or lead to another version."""
    name += ".exe" if sys.platform == "win32" else ""
    candidates = []
    # The installer's own record is right for every scheme: venv, pipx, uv tool and --user.
    with suppress(metadata.PackageNotFoundError):
        candidates = [Path(f.locate()) for f in metadata.files("backstory") or () if f.name == name]
    candidates.append(Path(sysconfig.get_path("scripts"), name))
    for path in candidates:
        if path.is_file():
            return Path(os.path.abspath(path))
    raise BackstoryError(f"Cannot find the `{name}` executable. Install backstory again.")


def hook_words(client: str, home: Path | None) -> list[str]:
    # Forward slashes spare most Windows paths their quotes, and bare words suit every shell.
    hook = executable("backstory-hook")
    return [hook.as_posix(), client, *(["--home", home.as_posix()] if home else [])]


def our_hook_words(hook: object, client: str) -> list[str]:
    """What a hook runs, if that is ours, from any folder, and nothing else; otherwise empty."""
    match hook:
        case {"command": str(line)}:
            if found := re.fullmatch(rf"(?:& )?({_WORD}) {client}(?: --home ({_WORD}))?", line):
                program, *home = (_unquote(word) for word in found.groups() if word)
                if _names(program, "backstory-hook"):
                    return [program, client, *(["--home", *home] if home else [])]
    return []


def our_server_words(server: object) -> list[str]:
    match server:
        case {"command": str(program), "args": ["mcp", *rest]} | {
            "command": [str(program), "mcp", *rest]
        } if _names(program, "backstory"):
            return [program, "mcp", *rest]
    return []


def _unquote(word: str) -> str:
    if re.fullmatch(r"'(?:[^']|'')*'", word):  # as PowerShell reads it; shlex never doubles quotes
        return re.sub(r"(['‘’‚‛])\1", r"\1", word[1:-1])
    with suppress(ValueError):
        if not re.match(r"\"?\w:\\", word):  # in a Windows path, a backslash escapes nothing
            return "".join(shlex.split(word))
    return word.strip('"')


def _names(path: str, program: str) -> bool:
    return re.split(r"[/\\]", path)[-1].removesuffix(".exe") == program
