"""The messages of model APIs and agent frameworks, each turned into OpenAI's chat form.

No library is imported to know its messages: they are told apart by their keys.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import is_dataclass
from typing import Any

from backstory.core.errors import InvalidInput

Message = dict[str, Any]

_LANGCHAIN = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_LANGCHAIN |= {"function": "tool", "AIMessageChunk": "assistant", "HumanMessageChunk": "user"}
# How the types of parts and items end, or begin, that are known and hold nobody's words.
_WORDLESS = (
    *("image", "image_url", "audio", "video", "file", "document", "media", "binary", "-url"),
    *("reasoning", "thinking", "compaction", "reference", "step-start", "cache-point", "remove"),
    *("call", "_output", "_use", "result", "_response", "_request", "_tools", "-return"),
)
_WORDLESS_KEYS = {
    *("inlinedata", "filedata", "executablecode", "codeexecutionresult", "thoughtsignature"),
    *("functioncall", "functionresponse", "function"),
}


def as_data(messages: Iterable[Any]) -> list[Any]:
    """Objects as dicts, as they would be sent."""
    if isinstance(messages, str | bytes | Mapping) or not isinstance(messages, Iterable):
        raise InvalidInput('Give a list of messages, each like {"role": "user", "content": "…"}.')
    try:
        return [_data(message) for message in messages]
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"The messages cannot be read as data: {error!s:.200}.") from None


def _data(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_data, value))
    if hasattr(value, "model_dump") or is_dataclass(value):
        from pydantic_core import to_jsonable_python  # slow to import

        return to_jsonable_python(value, bytes_mode="base64", exclude_none=True, fallback=str)
    return "" if isinstance(value, bytes) else value


def in_chat_form(message: Any) -> Iterator[Message]:
    """Raises InvalidInput for a shape that it does not know, so that no words are lost unseen."""
    match message:
        case [str(role), content]:  # LangChain's short form
            yield from in_chat_form({"role": role, "content": content})
        case {"lc": 1, "kwargs": {"type": str()} as inner}:
            yield from in_chat_form(inner)
        case {"type": str(type), "data": dict(inner)} if "role" not in message:
            yield from in_chat_form({"type": type} | inner)
        case {"choices": [{"message": inner}, *_]} | {"candidates": [{"content": inner}, *_]}:
            yield from in_chat_form(inner)
        case {"object": "response", "output": list(items)}:
            for item in items:
                yield from in_chat_form(item)
        case {"parts": list(parts)} if not message.get("content"):
            yield from _of_parts(message, parts)
        case {"role": _}:
            yield _checked(message)
        case {"type": str(type)} if type in _LANGCHAIN:
            yield _checked(message | {"role": _LANGCHAIN[type]})
        case {"type": str(type)} if _is_wordless(type):  # an item of OpenAI's Responses API
            yield message
        case dict():
            raise InvalidInput("it has no role, and is in no form that backstory knows")
        case _:
            raise InvalidInput(f"it is a {message.__class__.__name__}; give a dict or a message")


def _of_parts(message: Message, parts: list[Any]) -> Iterator[Message]:
    """Gemini's, and pydantic-ai's, where each part says whose it is."""
    role = "assistant" if message.get("kind") == "response" else message.get("role") or "user"
    words = []
    for part in parts:
        keys = {_key(key): it for key, it in part.items() if it} if isinstance(part, dict) else {}
        at = {"timestamp": keys.get("timestamp") or message.get("timestamp")}
        id = keys.get("toolcallid")
        match keys:
            case {"partkind": "user-prompt" | "text", "content": content}:
                words += content if isinstance(content, list) else [content]
                message = message | at
            case {"partkind": "tool-call", "toolname": name}:
                words.append({"id": id, "function": {"name": name, "arguments": keys.get("args")}})
            case {"partkind": "tool-return" | "retry-prompt" as kind}:
                status = "error" if kind == "retry-prompt" else "success"
                yield _result(id, keys.get("content")) | at | {"status": status}
            case {"partkind": kind} if "content" not in keys or _is_wordless(kind):
                pass
            case {"partkind": "system-prompt"}:
                pass
            case {"functioncall": {"name": name} as call}:
                function = {"name": name, "arguments": call.get("args")}
                words.append({"id": call.get("id") or name, "function": function})
            case {"functionresponse": {"name": name} as result}:
                yield _result(result.get("id") or name, result.get("response"))
            case _:
                words.append(part)
    yield _checked(message | {"role": role, "content": words})


def _result(id: Any, content: Any) -> Message:
    return {"role": "tool", "tool_call_id": id, "content": content}


def _checked(message: Message) -> Message:
    if message["role"] in ("tool", "function", "system", "developer"):
        return message
    content = message.get("content") or message.get("refusal")
    if not message.keys() & {"content", "refusal", "tool_calls", "function_call", "audio"}:
        raise InvalidInput("its words must be under `content` or `parts`")
    if not isinstance(content, list | dict):
        return message | {"content": content}
    parts = content if isinstance(content, list) else [content]
    return message | {"content": list(map(_part, parts))}


def _part(part: Any) -> Any:
    match part:
        case str() | {"text": str()}:
            return part
        case {"refusal": str(text)} | {"type": "text", "content": str(text)}:
            return text
        case {"type": str(type)} | {"kind": str(type)} if _is_wordless(type):
            return part
        case dict() if not _WORDLESS_KEYS.isdisjoint(_key(k) for k, it in part.items() if it):
            return part
    raise InvalidInput("it has a part that holds no `text`, and is of no type that backstory knows")


def _is_wordless(type: Any) -> bool:
    return str(type).endswith(_WORDLESS) or str(type).startswith(("tool", "source", "builtin"))


def _key(key: Any) -> str:
    """Gemini's keys come in snake case from its objects, and in camel case from its API."""
    return str(key).replace("_", "").lower()
