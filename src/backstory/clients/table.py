"""Every client and every format that backstory knows."""

import os
import shlex
from pathlib import Path

from msgspec import Struct

from backstory.clients.claude import ClaudeReader
from backstory.clients.codex import CodexReader
from backstory.clients.gemini import GeminiReader
from backstory.clients.reader import AnyReader


class Client(Struct, frozen=True, kw_only=True):
    """A coding client, and where it keeps its files."""

    name: str
    title: str
    dotfolder: str  # under the home folder
    variable: str  # moves the folder
    variable_is_home: bool = False  # it names the folder's parent
    history: tuple[str, ...]  # patterns under the folder
    resume: str
    reader: type[AnyReader]

    def folder(self) -> Path:
        """Its configuration folder, which need not exist."""
        if not (moved := os.environ.get(self.variable)):
            return Path.home() / self.dotfolder
        return Path(moved).expanduser() / (self.dotfolder if self.variable_is_home else "")

    def transcripts(self) -> list[Path]:
        """The sessions on disk, without those that their path shows to be a subagent's."""
        found = (path for pattern in self.history for path in self.folder().glob(pattern))
        return sorted(p for p in found if p.is_file() and not p.name.startswith("agent-"))

    def resume_command(self, session_id: str) -> str:
        return f"{self.resume} {shlex.quote(session_id)}"


CLIENTS = {
    client.name: client
    for client in (
        Client(
            name="claude-code",
            title="Claude Code",
            dotfolder=".claude",
            variable="CLAUDE_CONFIG_DIR",
            history=("projects/*/*.jsonl",),
            resume="claude --resume",
            reader=ClaudeReader,
        ),
        Client(
            name="codex",
            title="Codex",
            dotfolder=".codex",
            variable="CODEX_HOME",
            history=("sessions/**/rollout-*.jsonl", "archived_sessions/**/rollout-*.jsonl"),
            resume="codex resume",
            reader=CodexReader,
        ),
        Client(
            name="gemini",
            title="Gemini CLI",
            dotfolder=".gemini",
            variable="GEMINI_CLI_HOME",
            variable_is_home=True,
            history=("tmp/*/chats/session-*.jsonl", "tmp/*/chats/session-*.json"),
            resume="gemini --resume",
            reader=GeminiReader,
        ),
    )
}

READERS = {name: client.reader for name, client in CLIENTS.items()}
