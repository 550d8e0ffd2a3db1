"""Our entries in one client's settings: hooks or a plugin, and the MCP server."""

import json
import os
import re
import shlex
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from itertools import takewhile
from pathlib import Path

from backstory.clients.client import Client, Server
from backstory.clients.table import CLIENTS
from backstory.core.errors import BackstoryError, UnreadableFile
from backstory.setup.documents import Keys, Malformed
from backstory.setup.receipt import Found, Site
from backstory.setup.settings_files import File, SettingsFile
from backstory.text.shell import shell_line

_ALLOW = ("permissions", "allow")
_VERSION = ("version",)

_SIGNATURE = "// Written by `backstory setup`"
_WIRING = re.compile(r"^const WIRING = (.*)$", re.MULTILINE)

_WORD = r"""(?:\\.|[^\s'";&|<>()`]|'[^']*'|"[^"]*")++"""


class Entries:
    """Reads a site's files and edits them in memory. Raises UnreadableFile."""

    hooks: "HookEntries | Plugin"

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

    def add(self, home: Path | None) -> None:
        """`home` is None for the default one, which needs no mention."""
        if not self._present():  # Whatever is there now is the user's, whatever a receipt says.
            self.site.found.clear()
            missing = takewhile(lambda folder: not folder.exists(), self.hooks.file.path.parents)
            self.site.made_folders = list(map(str, missing))
            self._read()
            self.hooks.take_stock()
        with self.hooks.file.blamed():
            self.hooks.add(home, self.client.hooks.events)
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


class HookEntries:
    """Our hooks, with the rule that allows our tools."""

    def __init__(self, file: SettingsFile, client: Client) -> None:
        self.file, self._document = file, file.document
        self._client, self._wiring = client.name, client.hooks

    @property
    def commands(self) -> dict[str, list[str]]:
        return {str(keys[1]): words for keys, words in self._ours()}

    def take_stock(self) -> None:
        """Note what is there before we add anything, so that it stays when we leave."""
        self.file.found.allow_rule = self._rule() is not None
        self.file.found.version = self._document.has(_VERSION)

    def add(self, home: Path | None, events: Mapping[str, int]) -> None:
        document, wiring = self._document, self._wiring
        if wiring.version and not document.has(_VERSION):
            document.put(_VERSION, wiring.version)
            self.file.summary.append(f"add the version {wiring.version}")
        self._add_hooks(home, events)
        if wiring.allow_rule and not self._rule():
            document.expect(_ALLOW, list)
            document.append(_ALLOW, wiring.allow_rule)
            self.file.summary.append(f"add the permission {wiring.allow_rule}")

    def remove(self) -> None:
        document, found = self._document, self.file.found
        self._remove_hooks(keep=set())
        if (rule := self._rule()) and not found.allow_rule:
            document.remove(rule)
            self.file.summary.append(f"remove the permission {self._wiring.allow_rule}")
        # Any hooks that are left need the version, whoever added it.
        ours = self._wiring.version and document.has(_VERSION) and not found.version
        if ours and not any(self._all()):
            document.remove(_VERSION)

    def _all(self) -> Iterator[tuple[Keys, object]]:
        events = self._document.get(("hooks",))
        for event, entries in events.items() if isinstance(events, dict) else ():
            for position, entry in enumerate(entries if isinstance(entries, list) else ()):
                match entry:
                    case {"hooks": list(hooks)} if self._wiring.layout == "groups":
                        for index, hook in enumerate(hooks):
                            yield ("hooks", event, position, "hooks", index), hook
                    case _ if self._wiring.layout == "list":
                        yield ("hooks", event, position), entry

    def _ours(self) -> Iterator[tuple[Keys, list[str]]]:
        for keys, hook in self._all():
            if words := our_hook_words(hook, self._client):
                yield keys, words

    def _add_hooks(self, home: Path | None, events: Mapping[str, int]) -> None:
        document, wiring = self._document, self._wiring
        windows = sys.platform == "win32"
        fields = {"command": shell_line(_hook_words(self._client, home), windows=windows)}
        if wiring.has_shell_field and windows and "'" in fields["command"]:
            fields["shell"] = "powershell"

        added, updated, keep = [], [], set()
        for event, seconds in events.items():
            document.expect(("hooks", event), list)
            keys = next((keys for keys, _ in self._ours() if keys[1] == event), None)
            # Codex ties approval to a hook's position, so ours goes last and then never moves.
            if keys is None:
                hook = {**fields, "timeout": seconds * wiring.units_per_second}
                matcher = {"matcher": wiring.matchers[event]} if event in wiring.matchers else {}
                keys = ("hooks", event, len(document.get(("hooks", event), [])))
                if wiring.layout == "groups":
                    document.put(keys, {**matcher, "hooks": [{"type": "command", **hook}]})
                    keys = (*keys, "hooks", 0)
                else:
                    document.put(keys, {**wiring.fields, **hook, **matcher})
                added.append(event)
            for field, value in fields.items():
                if document.get((*keys, field)) != value:
                    document.put((*keys, field), value)
                    updated.append(event)
            keep.add(keys)
        self._report("add", added)
        self._report("update", updated)
        self._remove_hooks(keep)

    def _remove_hooks(self, keep: set[Keys]) -> None:
        unwanted = [keys for keys, _ in self._ours() if keys not in keep]
        for keys in reversed(unwanted):  # from the end, so that the other positions hold
            shared = len(self._document.get(keys[:-1])) > 1
            self._document.remove(keys if shared else keys[:3])
        self._report("remove", [str(keys[1]) for keys in unwanted])

    def _report(self, verb: str, events: list[str]) -> None:
        if events:
            self.file.summary.append(f"{verb} hooks: {', '.join(dict.fromkeys(events))}")

    def _rule(self) -> Keys | None:
        rule, rules = self._wiring.allow_rule, self._document.get(_ALLOW)
        if rule and isinstance(rules, list) and rule in rules:
            return (*_ALLOW, rules.index(rule))
        return None


class Plugin(File):
    """Our script for a client that has no command hooks. It has the members of HookEntries."""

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
        wiring = json.dumps({"command": _hook_words(self._client, home), "timeouts": events})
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


class ServerEntry:
    def __init__(self, file: SettingsFile, wiring: Server) -> None:
        self.file, self._document, self._wiring = file, file.document, wiring
        self._keys = (wiring.key, "backstory")

    @property
    def command(self) -> list[str]:
        return _our_server_words(self._document.get(self._keys))

    def add(self, home: Path | None) -> None:
        document, server, wiring = self._document, self._keys, self._wiring
        env, program = (*server, wiring.environment_key), str(executable("backstory"))
        document.expect(env, dict)
        before, new = document.text, not document.has(server)
        if new and wiring.command_is_list:
            document.put(server, {"command": [program, *wiring.arguments]})
        elif new:
            document.put(server, {"command": program, "args": list(wiring.arguments)})
        elif not self.command:
            reason = "another MCP server is named `backstory`, and needs a different name"
            raise Malformed(document.line(server), reason)

        command = (*server, "command")
        document.put((*command, 0) if isinstance(document.get(command), list) else command, program)
        # An option that the user has set, such as `"trust": false`, stays as they set it.
        for option, value in wiring.options.items():
            if not document.has((*server, option)):
                document.put((*server, option), value)
        if home:
            document.put((*env, "BACKSTORY_HOME"), str(home))
        elif document.has((*env, "BACKSTORY_HOME")):
            document.remove((*env, "BACKSTORY_HOME") if len(document.get(env)) > 1 else env)
        if document.text != before:
            self.file.summary.append(f"{'add' if new else 'update'} the MCP server backstory")

    def remove(self) -> None:
        if self.command:
            self._document.remove(self._keys)
            self.file.summary.append("remove the MCP server backstory")


def snippet(home: Path | None) -> str:
    """The entry in the form that most clients take, for the user to paste."""
    server: dict[str, object] = {"command": str(executable("backstory")), "args": ["mcp"]}
    if home:
        server["env"] = {"BACKSTORY_HOME": str(home)}
    return json.dumps({"mcpServers": {"backstory": server}}, indent=2, ensure_ascii=False)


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


def _hook_words(client: str, home: Path | None) -> list[str]:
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


def _our_server_words(server: object) -> list[str]:
    match server:
        case {"command": str(program), "args": ["mcp", *rest]} | {
            "command": [str(program), "mcp", *rest]
        } if _names(program, "backstory"):
            return [program, "mcp", *rest]
    return []


def _unquote(word: str) -> str:
    if re.fullmatch(r"'(?:[^']|'')*'", word):  # as PowerShell reads it; shlex never doubles quotes
        return re.sub(r"(['‘’‚‛])\1", r"\1", word[1:-1])
    try:
        return "".join(shlex.split(word))
    except ValueError:  # its quotes do not pair up, so it is not ours
        return ""


def _names(path: str, program: str) -> bool:
    return re.split(r"[/\\]", path)[-1].removesuffix(".exe") == program
