"""The command lines that clients run: writing ours, and telling them from the user's."""

import os
import re
import shlex
import sys
import sysconfig
from contextlib import suppress
from importlib import metadata
from pathlib import Path, PurePath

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


def hook_command(hook: PurePath, client: str, home: PurePath | None, shell: str) -> str:
    # Forward slashes spare most Windows paths their quotes, and bare words suit every shell.
    words = [hook.as_posix(), client, *(["--home", home.as_posix()] if home else [])]
    if shell == "sh":
        return shlex.join(words)
    line = " ".join(map(_quote_for_powershell, words))
    return f"& {line}" if line.startswith("'") else line  # or it is a string, not a call


def _quote_for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w:/.-]+", word):
        return word
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"


def is_our_hook(hook: object, client: str) -> bool:
    """Whether it runs our hook, from any folder, and nothing else."""
    match hook:
        case {"command": str(command)}:
            ours = re.fullmatch(rf"(?:& )?({_WORD}) {client}(?: --home {_WORD})?", command)
            return ours is not None and _names(ours[1].strip("'\""), "backstory-hook")
    return False


def is_our_server(server: object) -> bool:
    match server:
        case {"command": str(command), "args": ["mcp", *_]}:
            return _names(command, "backstory")
    return False


def _names(path: str, program: str) -> bool:
    return re.split(r"[/\\]", path)[-1].removesuffix(".exe") == program
