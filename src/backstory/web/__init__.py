"""The pages of `backstory ui`. They parse, call an operation and render."""

from backstory.web.app import create_app

__all__ = ["create_app"]
