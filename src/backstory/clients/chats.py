"""What the readers of chat exports share. Each adds only `recognises` and `read`."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from backstory.clients.entries import string
from backstory.core.sessions import Role


class Said(NamedTuple):
    role: Role
    text: str
    stamp: object


class Chat(NamedTuple):
    """One conversation as its page showed it. Nothing in it has been checked or cleaned yet."""

    id: object
    title: object
    started: object
    messages: list[Said]
    strangers: int  # messages of an unknown sender, which mean that the format has changed


class Chats(NamedTuple):
    """How to read the conversations of one app, each of which is a JSON object."""

    recognises: Callable[[dict[str, Any]], bool]
    read: Callable[[dict[str, Any]], Chat]


def fields(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def branch(nodes: dict[str, dict[str, Any]], leaf: str, parent_key: str) -> list[dict[str, Any]]:
    """The nodes from the root down to the leaf."""
    path: dict[str, dict[str, Any]] = {}
    while leaf in nodes and leaf not in path:
        path[leaf] = nodes[leaf]
        leaf = string(nodes[leaf].get(parent_key))
    return list(reversed(path.values()))


def fenced(document: object, *, is_prose: bool) -> str:
    """A document that was written beside the chat, and exists nowhere else."""
    if not (text := string(document)) or is_prose:
        return text
    fence = max(["``", *re.findall("`+", text)], key=len) + "`"
    return f"{fence}\n{text}\n{fence}"
