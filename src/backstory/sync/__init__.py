"""Carry a bank elsewhere, as an export or through a git remote, and merge what comes back."""
