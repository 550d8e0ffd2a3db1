"""Our MCP server in a client's settings."""

import json
from pathlib import Path

from backstory.clients.client import Server
from backstory.setup.commands import executable, our_server_words
from backstory.setup.document import Malformed
from backstory.setup.files import SettingsFile


class ServerEntry:
    def __init__(self, file: SettingsFile, wiring: Server) -> None:
        self.file, self._document, self._wiring = file, file.document, wiring
        self._keys = (wiring.key, "backstory")

    @property
    def command(self) -> list[str]:
        return our_server_words(self._document.get(self._keys))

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
