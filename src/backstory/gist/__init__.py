"""Writes a session's gist by rules alone: sentences quoted from it, with who said them and when."""

from backstory.gist.draft import Draft, advance, compose
from backstory.gist.lines import Gist, Line

__all__ = ["Draft", "Gist", "Line", "advance", "compose"]
