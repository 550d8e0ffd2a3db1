"""Writes a session's gist by rules alone: sentences quoted from it, with who said them and when."""

from backstory.gist.draft import Draft, Gist, Line, advance, compose

__all__ = ["Draft", "Gist", "Line", "advance", "compose"]
