"""Claude.ai's export. A conversation is a list; newer ones hold abandoned branches in it too."""

import re
from typing import Any

from backstory.clients.client import (
    Format,
)
from backstory.clients.json_entries import fields, items_of, string
from backstory.clients.reader import Chat, Chats, Said, branch, fenced
from backstory.core.sessions import Role

_ROLES: dict[str, Role] = {"human": "user", "user": "user", "assistant": "assistant"}
_PASTE = re.compile(r"(?:paste[\w -]{0,30}(?:\.txt)?)?", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"(?:```\n)?This block is not supported on your current device yet\.(?:\n```)?"
)


def recognises(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("chat_messages"), list)


def read(entry: dict[str, Any]) -> Chat:
    messages = [fields(message) for message in entry["chat_messages"]]
    nodes = {string(message.get("uuid")): message for message in messages}
    parents = {string(message.get("parent_message_uuid")) for message in messages}
    if any(parents & nodes.keys()):
        leaf = string(entry.get("current_leaf_message_uuid"))
        if leaf not in nodes:
            leaf = max(reversed(nodes), key=lambda key: string(nodes[key].get("created_at")))
        messages = branch(nodes, leaf, "parent_message_uuid")
    return Chat(
        id=entry.get("uuid"),
        title=entry.get("name"),
        started=entry.get("created_at"),
        messages=[
            Said(role, _text(message), message.get("created_at"), _pasted(message))
            for message in messages
            if (role := _ROLES.get(string(message.get("sender"))))
        ],
        strangers=sum(string(message.get("sender")) not in _ROLES for message in messages),
    )


def _pasted(message: dict[str, Any]) -> str:
    """A long paste becomes an attachment with no name of its own. Uploaded files are left out."""
    return "\n\n".join(
        string(attachment.get("extracted_content"))
        for attachment in map(fields, items_of(message.get("attachments")))
        if _PASTE.fullmatch(string(attachment.get("file_name")))
    )


def _text(message: dict[str, Any]) -> str:
    """`text` has the reasoning run into the answer, so it serves only where no block does."""
    texts = []
    for block in items_of(message.get("content")):
        match block:
            case {"type": "tool_use", "name": "artifacts", "input": dict(artifact)}:
                is_prose = artifact.get("type") == "text/markdown"
                texts.append(fenced(artifact.get("content"), is_prose=is_prose))
            case {"type": "thinking"}:
                texts.append("")
            case {"text": str(text)} if text and block.get("type") != "tool_result":
                texts.append(text)
    text = "\n\n".join(filter(None, texts)) if texts else string(message.get("text"))
    return _PLACEHOLDER.sub("", text)


FORMAT = Format(name="claude-ai", title="Claude.ai", chats=Chats(recognises, read))
