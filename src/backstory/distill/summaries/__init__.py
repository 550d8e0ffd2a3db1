"""Roll a project's gists up into summaries, by topic and period."""

from backstory.distill.summaries.upkeep import summarize

__all__ = ["summarize"]
