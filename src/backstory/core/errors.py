"""Errors that a person can act on. Each message names the cause and the cure."""

__all__ = ["BackstoryError", "Denied", "InvalidInput", "NotFound", "StoreError", "UnreadableFile"]


class BackstoryError(Exception):
    """The base of every error that backstory raises on purpose."""


class InvalidInput(BackstoryError, ValueError):
    """An argument or a setting cannot be used."""


class NotFound(BackstoryError, LookupError):
    """No memory in this bank has the id."""


class UnreadableFile(BackstoryError):
    """A file cannot be read as what it should be. It is left as it is."""


class StoreError(BackstoryError):
    """The store cannot be opened or written."""


class Denied(BackstoryError):
    """A server does not know the token, or the token does not allow this."""
