"""Destroy memories for good. Nothing else does."""
