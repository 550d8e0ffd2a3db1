"""Each provider's wire format, and which key goes where."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from scripted_model import Call, Reasoned, Refusal, Status

from backstory.core.errors import InvalidInput
from backstory.core.settings import Settings
from backstory.llm import providers
from backstory.llm.grounding import Entry, ask_with_tools
from backstory.llm.model import BadReply, ModelUnavailable, configured_model

PROVIDERS = ("openai", "ollama", "anthropic")


@dataclass
class Port:
    port: int


def recall(query: str):
    """Search."""
    return [Entry("t1", "user", f"found {query}")]


def search(model):
    return ask_with_tools(model, "System.", [recall], Port, "Port?", iterations=1).value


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
    scripted.play(Call("done", {"port": 8443}))

    assert search(named(f"{provider}:m", llm_context_tokens=8000)) == Port(8443)

    opening, closing = scripted.requests
    assert (opening.tools, closing.tools) == (["recall", "done"], ["done"])
    assert closing.body["tool_choice"] in ("required", {"type": "any"})
    assert re.search(r"found a.*found b.*Call done now", closing.text, re.DOTALL)
    assert all(str(closing.body).count(id) == 2 for id in ("call_1_0", "call_1_1"))


@pytest.mark.parametrize("arguments", ['{"query": "a', "[1]"])
def test_arguments_that_are_no_object_are_not_sent_back(scripted, named, arguments):
    scripted.play(Call("recall", arguments), Call("done", {"port": 1}))

    assert search(named("openai:m")) == Port(1)

    [call] = scripted.requests[1].messages[2]["tool_calls"]
    assert call["function"]["arguments"] == "{}"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_reasoning_goes_back_with_the_call_that_it_led_to(scripted, named, field):
    scripted.play(Reasoned(field, "Look it up.", Call("recall", {"query": "a"})))
    scripted.play(Call("done", {"port": 1}))

    search(named("openai:m"))

    assert scripted.requests[1].messages[2][field] == "Look it up."


def test_openai_itself_is_called_by_responses_and_told_to_keep_nothing(
    scripted, named, monkeypatch
):
    monkeypatch.delenv("BACKSTORY_LLM_BASE_URL")
    monkeypatch.setenv("OPENAI_API_KEY", "quillwort")
    monkeypatch.setitem(providers.VENDORS, "openai", scripted.url)
    scripted.play(Call("recall", {"query": "a"}), Call("done", {"port": 1}), {"port": 2})
    model = named("openai:gpt-5.4")

    assert (search(model), model.structured("System.", "Port?", Port)) == (Port(1), Port(2))

    assert {(r.path, r.body["store"]) for r in scripted.requests} == {("/v1/responses", False)}
    assert "found a" in scripted.requests[1].text


@pytest.mark.parametrize(
    ("name", "effort"),
    [("ollama:qwen3", "none"), ("ollama:gpt-oss:20b", "low"), ("openai:qwen3", None)],
)
def test_ollama_is_told_not_to_spend_the_reply_on_thinking(scripted, named, name, effort):
    scripted.play({"port": 1})
    named(name).structured("System.", "Port?", Port)
    assert scripted.requests[0].body.get("reasoning_effort") == effort


def test_an_ollama_that_cannot_turn_thinking_off_keeps_its_schema(scripted, named):
    scripted.play(Status(400, 'invalid think value: "none"'), {"port": 1})

    assert named("ollama:m").structured("System.", "Port?", Port) == Port(1)

    sent = scripted.requests[1].body.keys()
    assert sent & {"reasoning_effort", "response_format"} == {"response_format"}


def test_a_gateway_that_wants_max_completion_tokens_gets_it_from_then_on(scripted, named):
    scripted.play(Status(400, "'max_tokens' is unsupported. Use 'max_completion_tokens' instead."))
    scripted.otherwise = {"port": 1}
    model = named("openai:m")

    assert [model.structured("System.", "Port?", Port) for _ in "ab"] == [Port(1)] * 2

    limits = [{k: v for k, v in r.body.items() if k.startswith("max_")} for r in scripted.requests]
    assert limits == [{"max_tokens": 2048}, *[{"max_completion_tokens": 2048}] * 2]
    assert "response_format" in scripted.requests[-1].body


@pytest.mark.parametrize("provider", PROVIDERS)
def test_a_refusal_is_reported_as_one_and_not_repaired(scripted, named, provider):
    scripted.play(Refusal("I cannot help with that."))

    with pytest.raises(BadReply, match="declined to answer"):
        named(f"{provider}:m").structured("System.", "Port?", Port)

    assert len(scripted.requests) == 1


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
        "import sys, backstory.llm.model as llm, backstory.core.settings as s;"
        "import backstory.reflect.answer, backstory.reflect.reflection.writing;"
        "import backstory.distill.learning, backstory.distill.summaries;"
        "assert llm.configured_model('.', s.Settings(llm='openai:m')).room;"
        "assert not {'pydantic', 'pydantic_ai', 'openai', 'anthropic', 'httpx2'} & set(sys.modules)"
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
