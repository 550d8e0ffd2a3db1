"""The coding clients: where each keeps its sessions, and how to read them as turns."""
