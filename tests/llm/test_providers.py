"""Each provider's wire format, and which key goes where."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec import Struct
from scripted_model import Call, Status

from backstory.core.errors import InvalidInput
from backstory.core.settings import Settings
from backstory.llm import ModelUnavailable, Reply, Tool, ToolResult, configured_model

PROVIDERS = ("openai", "ollama", "anthropic")
RECALL = Tool("recall", "Search.", {"type": "object", "properties": {"query": {"type": "string"}}})
DONE = Tool("done", "Finish.", {"type": "object", "properties": {"answer": {"type": "string"}}})


class Port(Struct):
    port: int


@pytest.fixture
def named(home, monkeypatch):
    def named(name, **settings):
        monkeypatch.setenv("BACKSTORY_LLM", name)
        return configured_model(str(home), Settings(**settings))

    return named


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_structured_reply_comes_back_typed(scripted, named, provider):
    scripted.play({"port": 8443})

    assert named(f"{provider}:small:1b").structured("Be brief.", "Cổng?", Port) == Port(8443)

    [request] = scripted.requests
    assert request.path == ("/v1/messages" if provider == "anthropic" else "/v1/chat/completions")
    assert request.body["model"] == "small:1b"
    assert request.body["max_tokens"] > 0
    assert not request.body.get("stream")
    assert request.text.startswith("Be brief.")
    assert '"port"' in request.text
    assert request.last == "Cổng?"


@pytest.mark.parametrize("provider", PROVIDERS)
def test_tool_calls_and_their_results_make_the_round_trip(scripted, named, provider):
    scripted.play([Call("recall", {"query": "a"}), Call("recall", {"query": "b"})])
    scripted.play(Call("done", {"answer": "8443"}))
    model = named(f"{provider}:m")

    first = model.converse("System.", ["Port?"], [RECALL, DONE])
    results = [ToolResult(call, f"found {call.arguments['query']}") for call in first.calls]
    last = model.converse("System.", ["Port?", first, *results, "Now."], [RECALL, DONE], "done")

    assert [(call.name, call.arguments) for call in last.calls] == [("done", {"answer": "8443"})]
    opening, closing = scripted.requests
    assert (opening.tools, closing.tools) == (["recall", "done"], ["done"])
    assert closing.body["tool_choice"] in ("required", {"type": "any"})
    assert closing.text.endswith("found a\nfound b\nNow.")
    assert all(str(closing.body).count(call.id) == 2 for call in first.calls)


@pytest.mark.parametrize("arguments", ['{"query": "a', "[1]"])
def test_arguments_that_are_no_object_are_none_and_the_talk_goes_on(scripted, named, arguments):
    scripted.play(Call("recall", arguments), "Sorry.")
    model = named("openai:m")

    reply = model.converse("System.", ["Port?"], [RECALL])

    assert reply.calls[0].arguments is None
    messages = ["Port?", reply, ToolResult(reply.calls[0], "Malformed.")]
    assert model.converse("System.", messages, [RECALL]) == Reply("Sorry.")


def test_calls_can_come_from_several_threads(scripted, named):
    scripted.otherwise = lambda request: {"port": int(request.last)}
    model = named("openai:m")

    with ThreadPoolExecutor(4) as pool:
        ports = pool.map(lambda n: model.structured("System.", str(n), Port).port, range(8))

    assert list(ports) == list(range(8))


def test_the_environment_overrides_the_settings(scripted, named):
    scripted.play({"port": 1})
    settings = {"llm": "anthropic:other", "llm_base_url": f"{scripted.url}/other"}

    assert named("off", **settings) is None
    named("openai:m", **settings).structured("System.", "Port?", Port)

    assert scripted.requests[0].path == "/v1/chat/completions"


@pytest.mark.parametrize("name", ["gpt-5", "openai:", "acme:m", "client:cursor", ":m"])
def test_a_malformed_name_is_answered_with_the_forms(named, name):
    with pytest.raises(InvalidInput, match=r"anthropic:MODEL.*client:claude-code"):
        named(name)


@pytest.mark.parametrize("url", ["localhost:8080", "http://", "http://localhost:port", "http://["])
def test_a_malformed_base_url_is_refused(named, url):
    with pytest.raises(InvalidInput, match="llm_base_url"):
        named("openai:m", llm_base_url=url)


def test_room_is_small_for_a_local_server_unless_its_context_is_given(named):
    hosted, local = named("openai:m").room, named("ollama:m").room

    assert local < 4096 * 3 < named("ollama:m", llm_context_tokens=32_000).room < hosted


def test_naming_a_model_imports_no_provider_library():
    program = (
        "import sys, backstory.llm as llm, backstory.core.settings as s;"
        "assert llm.configured_model('.', s.Settings(llm='openai:m')).room;"
        "assert not {'pydantic_ai', 'openai', 'anthropic', 'httpx2'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.fixture(params=["openai", "anthropic"])
def vendor(request, scripted, monkeypatch):
    """A provider with no base URL of ours, whose own variable points at the scripted server."""
    monkeypatch.delenv("BACKSTORY_LLM_BASE_URL")
    url = scripted.url.removesuffix("/v1" if request.param == "anthropic" else "")
    monkeypatch.setenv(f"{request.param.upper()}_BASE_URL", url)
    return request.param


def test_a_missing_key_is_named_and_not_taken_from_a_dotenv(scripted, named, vendor):
    variable = f"{vendor.upper()}_API_KEY"
    with open(".env", "w", encoding="utf-8") as file:
        file.write(f"{variable}=quillwort\n")

    with pytest.raises(ModelUnavailable, match=f"set {variable}"):
        named(f"{vendor}:m").structured("System.", "Port?", Port)

    assert not scripted.requests
    assert variable not in os.environ


@pytest.mark.parametrize("status", [401, 404])
def test_the_vendor_gets_its_key_and_no_error_holds_it(
    scripted, named, vendor, status, monkeypatch
):
    monkeypatch.setenv(f"{vendor.upper()}_API_KEY", "quillwort")
    scripted.play(Status(status, "What is quillwort?"))

    with pytest.raises(ModelUnavailable, match=f"HTTP {status}") as raised:
        named(f"{vendor}:m").structured("System.", "Port?", Port)

    assert "quillwort" in str(scripted.requests[0].headers)
    assert "quillwort" not in str(raised.value)


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_base_url_gets_no_key_but_the_one_set_for_it(scripted, named, provider, monkeypatch):
    for name in ("API_KEY", "AUTH_TOKEN", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"{provider.upper()}_{name}", "quillwort")
    monkeypatch.setenv(f"{provider.upper()}_CUSTOM_HEADERS", "X-Token: quillwort")
    scripted.otherwise = {"port": 1}

    named(f"{provider}:m").structured("System.", "Port?", Port)
    monkeypatch.setenv("BACKSTORY_LLM_API_KEY", "larkspur")
    named(f"{provider}:m").structured("System.", "Port?", Port)

    assert "quillwort" not in str(scripted.requests)
    assert ["larkspur" in str(request.headers) for request in scripted.requests] == [False, True]


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_redirect_is_not_followed(scripted, named, provider):
    scripted.play(Status(307, headers={"Location": f"{scripted.url}/elsewhere"}))

    with pytest.raises(ModelUnavailable):
        named(f"{provider}:m").structured("System.", "Port?", Port)

    assert len(scripted.requests) == 1
