"""From a question to a finished answer whose citations were checked."""

from backstory.reflect.answer.ways import answer

__all__ = ["answer"]
