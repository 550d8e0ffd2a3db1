"""Every client and every format that backstory knows. A new one is a module and a row here."""

from backstory.clients import (
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    copilot,
    cursor,
    gemini,
    opencode,
)
from backstory.clients.client import Client, Format

FORMATS: tuple[Format, ...] = (
    claude_code.CLIENT,
    codex.CLIENT,
    gemini.CLIENT,
    cursor.CLIENT,
    opencode.CLIENT,
    copilot.CLIENT,
    chatgpt.FORMAT,
    claude_ai.FORMAT,
)

CLIENTS = {row.name: row for row in FORMATS if isinstance(row, Client)}
READERS = {row.name: row.reader for row in FORMATS if row.reader}
APPS = {row.name: row.chats for row in FORMATS if row.chats}
