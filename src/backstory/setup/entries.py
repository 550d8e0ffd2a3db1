"""Our entries in one client's settings: hooks, the MCP server and the rule that allows it."""

import sys
from collections.abc import Iterator
from pathlib import Path

from backstory.clients import CLIENTS
from backstory.setup.commands import executable, hook_command, is_our_hook, is_our_server
from backstory.setup.document import Keys, Malformed
from backstory.setup.files import SettingsFile
from backstory.setup.receipt import Found, Site

_ALLOW = ("permissions", "allow")


class Entries:
    """Reads a site's files and edits them in memory. Raises UnreadableFile."""

    def __init__(self, site: Site) -> None:
        self.site, self.wiring = site, CLIENTS[site.client].wiring
        self._server = (self.wiring.servers_key, "backstory")
        self._read()

    def _read(self) -> None:
        names = dict.fromkeys([self.site.hooks_file, self.site.servers_file])
        self._files = [SettingsFile(Path(n), self.site.found.setdefault(n, Found())) for n in names]
        self._hooks, self._servers = self._files[0], self._files[-1]

    @property
    def changed(self) -> list[SettingsFile]:
        return [file for file in self._files if file.summary]

    @property
    def hooks_are_off(self) -> bool:
        switch = self.wiring.hooks_off
        return switch is not None and self._hooks.document.get(switch[0]) is switch[1]

    @property
    def hook_commands(self) -> dict[str, str]:
        document = self._hooks.document
        return {str(keys[1]): document.get((*keys, "command")) for keys in self._our_hooks()}

    @property
    def server_command(self) -> list[str]:
        server = self._servers.document.get(self._server)
        return [server["command"], *server["args"]] if is_our_server(server) else []

    def add(self, home: Path | None, on_prompt: bool) -> None:
        """`home` is None for the default one, which needs no mention."""
        if not self._present():  # Whatever is there now is the user's, whatever a receipt says.
            self.site.found.clear()
            self.site.made_folder = not self._hooks.path.parent.exists()
            self._read()
            self._hooks.found.allow_rule = self._rule() is not None
        with self._hooks.blamed():
            self._add_hooks(home, on_prompt)
            self._add_rule()
        with self._servers.blamed():
            self._add_server(home)

    def remove(self) -> None:
        if not self._present():
            return
        self._remove_hooks(keep=set())
        if (rule := self._rule()) and not self._hooks.found.allow_rule:
            self._hooks.document.remove(rule)
            self._hooks.summary.append(f"remove the permission {self.wiring.allow_rule}")
        if is_our_server(self._servers.document.get(self._server)):
            with self._servers.blamed():
                self._servers.document.remove(self._server)
            self._servers.summary.append("remove the MCP server backstory")

    def _present(self) -> bool:
        return any(self._our_hooks()) or is_our_server(self._servers.document.get(self._server))

    def _our_hooks(self) -> Iterator[Keys]:
        events = self._hooks.document.get(("hooks",))
        for event, groups in events.items() if isinstance(events, dict) else ():
            for position, group in enumerate(groups if isinstance(groups, list) else ()):
                match group:
                    case {"hooks": list(hooks)}:
                        for index, hook in enumerate(hooks):
                            if is_our_hook(hook, self.site.client):
                                yield ("hooks", event, position, "hooks", index)

    def _add_hooks(self, home: Path | None, on_prompt: bool) -> None:
        wiring, document = self.wiring, self._hooks.document
        shell = wiring.windows_shell if sys.platform == "win32" else "sh"
        command = hook_command(executable("backstory-hook"), self.site.client, home, shell)
        events = dict(wiring.events)
        if on_prompt:
            events[wiring.prompt_event] = wiring.prompt_timeout

        added, updated, keep = [], [], set()
        for event, seconds in events.items():
            document.expect(("hooks", event), list)
            keys = next((keys for keys in self._our_hooks() if keys[1] == event), None)
            # Codex ties approval to a hook's position, so ours goes last and then never moves.
            if keys is None:
                timeout = seconds * wiring.units_per_second
                hook = {"type": "command", "command": command, "timeout": timeout}
                group = ("hooks", event, len(document.get(("hooks", event), [])))
                document.put(group, {"hooks": [hook]})
                keys = (*group, "hooks", 0)
                added.append(event)
            elif document.get((*keys, "command")) != command:
                document.put((*keys, "command"), command)
                updated.append(event)
            keep.add(keys)
        self._report("add", added)
        self._report("update", updated)
        self._remove_hooks(keep)

    def _remove_hooks(self, keep: set[Keys]) -> None:
        document = self._hooks.document
        unwanted = [keys for keys in self._our_hooks() if keys not in keep]
        for keys in reversed(unwanted):  # from the end, so that the other positions hold
            shared = len(document.get(keys[:-1])) > 1
            document.remove(keys if shared else keys[:-2])
        self._report("remove", [str(keys[1]) for keys in unwanted])

    def _report(self, verb: str, events: list[str]) -> None:
        if events:
            self._hooks.summary.append(f"{verb} hooks: {', '.join(dict.fromkeys(events))}")

    def _rule(self) -> Keys | None:
        rule, rules = self.wiring.allow_rule, self._hooks.document.get(_ALLOW)
        if rule and isinstance(rules, list) and rule in rules:
            return (*_ALLOW, rules.index(rule))
        return None

    def _add_rule(self) -> None:
        if self.wiring.allow_rule and not self._rule():
            self._hooks.document.expect(_ALLOW, list)
            self._hooks.document.append(_ALLOW, self.wiring.allow_rule)
            self._hooks.summary.append(f"add the permission {self.wiring.allow_rule}")

    def _add_server(self, home: Path | None) -> None:
        document, server = self._servers.document, self._server
        env, command = (*server, "env"), str(executable("backstory"))
        document.expect(env, dict)
        before, new = document.text, not document.has(server)
        if new:
            document.put(server, {"command": command, "args": ["mcp"]})
        elif not is_our_server(document.get(server)):
            reason = "another MCP server is named `backstory`, and needs a different name"
            raise Malformed(document.line(server), reason)

        document.put((*server, "command"), command)
        # An option that the user has set, such as `"trust": false`, stays as they set it.
        for option, value in self.wiring.server_options.items():
            if not document.has((*server, option)):
                document.put((*server, option), value)
        if home:
            document.put((*env, "BACKSTORY_HOME"), str(home))
        elif document.has((*env, "BACKSTORY_HOME")):
            document.remove((*env, "BACKSTORY_HOME") if len(document.get(env)) > 1 else env)
        if document.text != before:
            self._servers.summary.append(f"{'add' if new else 'update'} the MCP server backstory")
