"""All our entries in one client's settings."""

from itertools import takewhile
from pathlib import Path

from backstory.clients import CLIENTS
from backstory.setup.files import File, SettingsFile
from backstory.setup.hooks import HookEntries
from backstory.setup.plugin import Plugin
from backstory.setup.receipt import Found, Site
from backstory.setup.server import ServerEntry


class Entries:
    """Reads a site's files and edits them in memory. Raises UnreadableFile."""

    hooks: HookEntries | Plugin

    def __init__(self, site: Site) -> None:
        self.site, self.client = site, CLIENTS[site.client]
        self._read()

    def _read(self) -> None:
        site, client = self.site, self.client
        servers = self._open(site.servers_file, trailing_commas=client.server.trailing_commas)
        self.server = ServerEntry(servers, client.server)
        if isinstance(client.hooks.layout, Path):
            self.hooks = Plugin(Path(site.hooks_file), client.hooks.layout, client.name)
        else:
            shared = site.hooks_file == site.servers_file
            self.hooks = HookEntries(servers if shared else self._open(site.hooks_file), client)

    def _open(self, name: str, *, trailing_commas: bool = False) -> SettingsFile:
        found = self.site.found.setdefault(name, Found())
        return SettingsFile(Path(name), found, trailing_commas=trailing_commas)

    @property
    def changed(self) -> list[File]:
        files: list[File] = [self.hooks.file, self.server.file]
        return [file for file in dict.fromkeys(files) if file.summary]

    @property
    def hooks_off_in(self) -> Path | None:
        """The file that turns all of the client's hooks off."""
        if switch := self.client.hooks.off:
            for file in (self.hooks.file, self.server.file):
                if isinstance(file, SettingsFile) and file.document.get(switch[0]) is switch[1]:
                    return file.path
        return None

    def add(self, home: Path | None, on_prompt: bool) -> None:
        """`home` is None for the default one, which needs no mention."""
        if not self._present():  # Whatever is there now is the user's, whatever a receipt says.
            self.site.found.clear()
            missing = takewhile(lambda folder: not folder.exists(), self.hooks.file.path.parents)
            self.site.made_folders = list(map(str, missing))
            self._read()
            self.hooks.take_stock()
        wiring = self.client.hooks
        events = dict(wiring.events)
        if on_prompt:
            events[wiring.prompt_event] = wiring.prompt_timeout
        with self.hooks.file.blamed():
            self.hooks.add(home, events)
        with self.server.file.blamed():
            self.server.add(home)

    def remove(self) -> None:
        if not self._present():
            return
        self.hooks.remove()
        with self.server.file.blamed():
            self.server.remove()

    def _present(self) -> bool:
        return bool(self.hooks.commands or self.server.command)
