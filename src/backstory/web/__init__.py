"""The pages of `backstory ui`. They parse, call `Bank` and render."""

from backstory.web.app import create_app
from backstory.web.page import Visitor

__all__ = ["Visitor", "create_app"]
