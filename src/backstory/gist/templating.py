"""Render a gist with the user's template for the event, or with ours."""

import os
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from jinja2 import StrictUndefined, Template
from jinja2.sandbox import SandboxedEnvironment

from backstory.local.files import decode, read_file
from backstory.local.problems import log_problem

_OURS = os.path.join(os.path.dirname(__file__), "templates")


class Templates:
    def __init__(self, home: str, folders: Sequence[str]) -> None:
        self._home, self._folders = home, folders
        self._broken: set[str] = set()

    def render(self, event: str, values: dict[str, Any]) -> str:
        for path in (os.path.join(folder, f"{event}.md") for folder in self._folders):
            try:
                if path not in self._broken and (data := read_file(path)):
                    return _compile(data).render(values)
            except Exception as error:  # a template can raise anything, and must not cost a gist
                self._broken.add(path)
                line = f" at line {error.lineno}" if hasattr(error, "lineno") else ""
                log_problem(
                    self._home,
                    f"The template {path} fails{line}: {error}. "
                    "The built-in one is used until it is mended.",
                )
        return _compile(read_file(os.path.join(_OURS, f"{event}.md"))).render(values)


@lru_cache(maxsize=8)
def _compile(data: bytes) -> Template:
    # Unseen spaces after a tag would keep its line, as a blank one amid the bullets.
    source = re.sub(r"%}[ \t]+\n", "%}\n", decode(data))
    # Sandboxed, since a template can come with an export that someone else made.
    jinja = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    return jinja.from_string(source)
