"""Carry a bank between machines through a git remote, which holds it as a bundle."""

from backstory.sync.run import sync, sync_unattended

__all__ = ["sync", "sync_unattended"]
