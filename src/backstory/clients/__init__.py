"""The coding clients: where each keeps its sessions, and how to read them as turns."""

from backstory.clients.messages import read_exchange, read_messages
from backstory.clients.rows import Client
from backstory.clients.table import CLIENTS
from backstory.clients.transcript import read_transcript

__all__ = ["CLIENTS", "Client", "read_exchange", "read_messages", "read_transcript"]
