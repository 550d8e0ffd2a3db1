"""A script of ours that runs the hook, for a client that has no command hooks."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from backstory.core.errors import UnreadableFile
from backstory.setup.commands import hook_words
from backstory.setup.files import File

_SIGNATURE = "// Written by `backstory setup`"
_WIRING = re.compile(r"^const WIRING = (.*)$", re.MULTILINE)


class Plugin(File):
    """It has the same members as HookEntries."""

    def __init__(self, path: Path, template: Path, client: str) -> None:
        super().__init__(path)
        self.file, self._template, self._client = self, template, client
        self._text: str | None = self.source.replace("\r\n", "\n")

    @property
    def commands(self) -> dict[str, list[str]]:
        if not self.source.startswith(_SIGNATURE):
            return {}
        with suppress(ValueError, LookupError, TypeError):
            wiring = json.loads(_WIRING.findall(self.source)[0])
            return dict.fromkeys(wiring["timeouts"], wiring["command"])
        return {}

    def take_stock(self) -> None:
        """The whole file is ours."""

    def add(self, home: Path | None, events: Mapping[str, int]) -> None:
        if self.source and not self.source.startswith(_SIGNATURE):
            raise UnreadableFile(f"{self.path} is not the plugin that setup writes. Rename it")
        wiring = json.dumps({"command": hook_words(self._client, home), "timeouts": events})
        text = _WIRING.sub(lambda _: f"const WIRING = {wiring}", self._template.read_text("utf-8"))
        if text != self._text:
            self.summary.append(f"{'update' if self.source else 'add'} the plugin that runs hooks")
            self._text = text

    def remove(self) -> None:
        if self.source.startswith(_SIGNATURE):
            self.summary.append("remove the plugin")
            self._text = None

    def save(self) -> bool:
        return self._replace(self._text)
