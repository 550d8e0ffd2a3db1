"""ChatGPT's export. A conversation is a tree, with a branch for each edit and each retry."""

import re
from typing import Any

from backstory.clients.client import (
    Format,
)
from backstory.clients.json_entries import (
    fields,
    moment,
    parse,
    string,
    text_of,
)
from backstory.clients.reader import Chat, Chats, Said, branch, fenced

_AUTHORS = ("user", "assistant", "system", "developer", "tool")
_SPOKEN = ("text", "multimodal_text")  # the rest is reasoning, custom instructions and tools
# What the page draws as a citation, a link or a widget.
_WIDGET = re.compile("\ue200(\\w*)\ue202?([^\ue200\ue201]*)\ue201")
_MARKS = re.compile("[\ue200-\ue206]|【[\\d:]{1,12}†[^【】]{0,300}】")


def recognises(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("mapping"), dict) and not entry.keys().isdisjoint(
        ("current_node", "conversation_id", "create_time", "title")
    )


def read(entry: dict[str, Any]) -> Chat:
    nodes = {key: fields(node) for key, node in entry["mapping"].items()}
    leaf = string(entry.get("current_node"))
    if leaf not in nodes:
        leaf = max(reversed(nodes), key=lambda key: _written(nodes[key]), default="")
    shown = [m for node in branch(nodes, leaf, "parent") if (m := fields(node.get("message")))]
    shown = [each for message in shown for each in (message, _report(message)) if each]
    return Chat(
        id=entry.get("conversation_id") or entry.get("id"),
        title=entry.get("title"),
        started=entry.get("create_time"),
        messages=[said for message in shown if (said := _said(message))],
        strangers=sum(fields(m.get("author")).get("role") not in _AUTHORS for m in shown),
    )


def _written(node: dict[str, Any]) -> float:
    at = moment(fields(node.get("message")).get("create_time"))
    return at.timestamp() if at else 0


def _report(message: dict[str, Any]) -> dict[str, Any]:
    """Deep research writes its report into the state of a widget."""
    state = fields(fields(message.get("metadata")).get("chatgpt_sdk")).get("widget_state")
    report = fields(fields(parse(state) if isinstance(state, str) else state).get("report_message"))
    return report and {"author": {"role": "assistant"}} | report


def _said(message: dict[str, Any]) -> Said | None:
    about, content = fields(message.get("metadata")), fields(message.get("content"))
    if about.get("is_visually_hidden_from_conversation") or about.get("is_user_system_message"):
        return None
    text, stamp = text_of(content.get("parts") or content.get("text")), message.get("create_time")
    spoken = content.get("content_type", "text") in _SPOKEN
    match fields(message.get("author")).get("role"), message.get("recipient") or "all":
        case "user", _ if spoken:
            return Said("user", text, stamp)
        case "assistant", "all" if spoken:
            return Said("assistant", _MARKS.sub("", _WIDGET.sub(_words_of, text)), stamp)
        case "assistant", "canmore.create_textdoc":
            canvas = fields(parse(text))
            is_prose = canvas.get("type") == "document"
            return Said("assistant", fenced(canvas.get("content"), is_prose=is_prose), stamp)
    return None


def _words_of(widget: re.Match[str]) -> str:
    """A name or a link's label is part of its sentence. A citation is not."""
    label = widget[2].partition("\ue202")[0]
    match widget[1], parse(label):
        case "entity", [_, str(name), *_]:
            return name
        case "entity" | "url" | "link_title", _:
            return label
    return ""


FORMAT = Format(name="chatgpt", title="ChatGPT", chats=Chats(recognises, read))
