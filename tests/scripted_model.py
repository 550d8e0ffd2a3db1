"""A model on loopback that plays queued replies, as Chat Completions, Responses or Messages.

    def test_it(scripted):  # the fixture; it sets BACKSTORY_LLM and BACKSTORY_LLM_BASE_URL
        scripted.play(Call("recall", {"query": "port"}), {"answer": "8443"})
        ...
        assert "port" in scripted.requests[0].text

A reply is a string, a dict (sent as JSON text), a Call or a list of them, Cut, Reasoned, Refusal,
Status, Hang, or a function from the Request to one of these.
"""

import json
import threading
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str  # a string is sent as it is, so it can be malformed


@dataclass(frozen=True)
class Cut:
    """A reply that stopped at the token limit."""

    reply: str | Call


@dataclass(frozen=True)
class Reasoned:
    """A reply of Chat Completions, with its reasoning in a field of the message."""

    field: str
    reasoning: str
    reply: str | Call


@dataclass(frozen=True)
class Refusal:
    text: str


@dataclass(frozen=True)
class Status:
    """An error; or with `body`, any response at all."""

    code: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    body: str | None = None


class Hang:
    """No response, until the server closes."""


@dataclass(frozen=True)
class Request:
    path: str
    headers: dict  # names in lower case
    body: dict

    @property
    def text(self):
        """The system prompt and every message."""
        return _text([self.body.get("system"), self.body.get("instructions"), self.messages])

    @property
    def last(self):
        """The latest message: a prompt or a tool's result."""
        return _text(self.messages[-1])

    @property
    def messages(self):
        return self.body.get("messages") or self.body["input"]

    @property
    def tools(self):
        """The names of the tools on offer. When one is required, it is the only one."""
        return [tool.get("function", tool)["name"] for tool in self.body.get("tools", [])]


def _text(value):
    if isinstance(value, dict):
        return _text(value.get("content") or value.get("text") or value.get("output"))
    if isinstance(value, list):
        return "\n".join(filter(None, map(_text, value)))
    return value or ""


class ScriptedModel(ThreadingHTTPServer):
    """Serves inside a `with` block. Every reply reports 100 tokens in and 20 out."""

    daemon_threads = False  # so that closing waits for them

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.replies = deque()
        self.requests = []
        self.otherwise = Status(404, "the script has run out")  # played whenever none is queued
        self.reports_usage = True
        self.closing = threading.Event()

    def play(self, *replies):
        self.replies.extend(replies)
        return self

    def environment(self, provider="openai"):
        return {"BACKSTORY_LLM": f"{provider}:scripted", "BACKSTORY_LLM_BASE_URL": self.url}

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path.partition("?")[0], headers, body)
        server.requests.append(request)
        reply = server.replies.popleft() if server.replies else server.otherwise
        if callable(reply):
            reply = reply(request)
        if isinstance(reply, Hang):
            server.closing.wait()
        elif isinstance(reply, Status):
            error = {"type": "error", "error": {"type": "scripted", "message": reply.message}}
            self._send(reply.code, reply.body or json.dumps(error), reply.headers)
        else:
            api = _APIS[request.path.rpartition("/")[2]]
            response = api(*_parts(reply, len(server.requests)), reply)
            if not server.reports_usage:
                del response["usage"]
            self._send(200, json.dumps(response | {"id": "scripted", "model": body["model"]}), {})

    def _send(self, code, text, headers):
        self.send_response(code)
        usual = {"Content-Type": "application/json", "Content-Length": len(text.encode())}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *args):
        pass


def _parts(reply, number):
    """The reply's text, and its calls by id."""
    if isinstance(reply, Cut | Reasoned):
        reply = reply.reply
    if isinstance(reply, Refusal):
        return None, {}
    if isinstance(reply, str | dict):
        return _as_text(reply), {}
    calls = [reply] if isinstance(reply, Call) else reply
    return None, {f"call_{number}_{n}": call for n, call in enumerate(calls)}


def _as_text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _chat_completions(text, calls, reply):
    message = {"role": "assistant", "content": text}
    if isinstance(reply, Reasoned):
        message[reply.field] = reply.reasoning
    if isinstance(reply, Refusal):
        message["refusal"] = reply.text
    for id, call in calls.items():
        function = {"name": call.name, "arguments": _as_text(call.arguments)}
        entry = {"id": id, "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(entry)
    reason = "length" if isinstance(reply, Cut) else "tool_calls" if calls else "stop"
    return {
        "object": "chat.completion",
        "created": 1,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
    }


def _responses(text, calls, reply):
    output = [
        {"type": "function_call", "call_id": id, "name": c.name, "arguments": _as_text(c.arguments)}
        for id, c in calls.items()
    ]
    content = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": "m", "role": "assistant", "content": [content]}
    return {
        "object": "response",
        "created_at": 1,
        "status": "completed",
        "output": output or [message],
        "usage": {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120},
    }


def _messages(text, calls, reply):
    stop = {Cut: "max_tokens", Refusal: "refusal"}.get(type(reply))
    uses = [
        {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}
        for id, call in calls.items()
    ]
    return {
        "type": "message",
        "role": "assistant",
        "content": uses or [{"type": "text", "text": text or ""}],
        "stop_reason": stop or ("tool_use" if calls else "end_turn"),
        "usage": {"input_tokens": 100, "output_tokens": 20},
    }


_APIS = {"completions": _chat_completions, "responses": _responses, "messages": _messages}
