"""The coding clients: where each keeps its sessions, and how to read them as turns."""

from backstory.clients.client import Client, ClientFailed, Headless, Output
from backstory.clients.file_kinds import files_in, is_fork
from backstory.clients.messages import read_exchange, read_messages
from backstory.clients.table import CLIENTS
from backstory.clients.transcript import read_transcript

__all__ = [
    "CLIENTS",
    "Client",
    "ClientFailed",
    "Headless",
    "Output",
    "files_in",
    "is_fork",
    "read_exchange",
    "read_messages",
    "read_transcript",
]
