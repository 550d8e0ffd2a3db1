"""Write a command for a shell: on Windows PowerShell, the one that every client can use."""

import re
import shlex
import sys

_WINDOWS = sys.platform == "win32"


def shell_line(words: list[str], *, windows: bool = _WINDOWS) -> str:
    if not windows:
        return shlex.join(words)
    line = " ".join(map(_quote_for_powershell, words))
    return f"& {line}" if line.startswith("'") else line  # or it is a string, not a call


def in_folder(folder: str, line: str, *, windows: bool = _WINDOWS) -> str:
    if windows:  # the PowerShell that comes with it has no &&
        return f"cd -LiteralPath {_quote_for_powershell(folder)}; {line}"
    return f"cd {shlex.quote(folder)} && {line}"


def _quote_for_powershell(word: str) -> str:
    if re.fullmatch(r"[\w:/.-]+", word):
        return word
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", word) + "'"
