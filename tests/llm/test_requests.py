"""Malformed output, failures, usage and the cap."""

import subprocess
import sys
from dataclasses import dataclass

import pytest
import support
from scripted_model import Call, Cut, Hang, Status

from backstory.core.settings import Settings
from backstory.home import Home
from backstory.llm import requests, usage
from backstory.llm.grounding import ask_with_tools
from backstory.llm.model import ModelUnavailable, NoTools, configured_model
from backstory.llm.usage import spending
from backstory.status import status

GOOD = {"text": "8443"}


@dataclass
class Answer:
    text: str


def search(model):
    return ask_with_tools(model, "System.", [], Answer, "Port?", iterations=1).value.text


def model(**settings):
    return configured_model(str(support.store()), Settings(**settings))


def ask(prompt="Port?", **settings):
    return model(**settings).structured("System.", prompt, Answer).text


def spent():
    return spending(str(support.store()), Settings())


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    pauses = []

    async def sleep(seconds):
        pauses.append(seconds)

    monkeypatch.setattr(requests, "sleep", sleep)
    return pauses


@pytest.fixture(params=["openai", "anthropic"])
def either(request, scripted, monkeypatch):
    monkeypatch.setenv("BACKSTORY_LLM", f"{request.param}:m")
    return scripted


@pytest.mark.parametrize(
    "reply",
    [
        '```json\n{"text": "8443"}\n```',
        'As [1] and {this} and {} show:\n{"text": "8443"}\nAnything else?',
        '<think>Or {"text": "a longer guess"}?</think>{"text": "8443"}',
        '{"text": "8443", "extra": "two\nlines \\ud800"}',
        Call("anything", GOOD),
    ],
)
def test_json_is_found_wherever_the_model_puts_it(either, reply):
    either.play(reply)
    assert ask() == "8443"


@pytest.mark.parametrize(
    ("reply", "told"),
    [
        ("It is 8443.", "Invalid JSON"),
        ("", "Invalid JSON"),
        ('{"parts": [{"text": "a part"}], "text": "84', "Invalid JSON"),
        pytest.param('{"a":' * 5000, "Invalid JSON", id="nested"),
        ({"text": ["8443"]}, "text: Input should be a valid string"),
        ({"port": "8443"}, "text: Field required"),
        (Cut('{"text": "84'), "shorter"),
    ],
)
def test_malformed_output_is_repaired(either, reply, told):
    either.play(reply, GOOD)

    assert ask() == "8443"
    assert told in either.requests[1].last


@pytest.mark.parametrize(("reply", "why"), [("No.", "malformed"), (Cut('{"te'), "cut off")])
def test_there_is_only_one_repair(either, reply, why):
    either.otherwise = reply

    with pytest.raises(ModelUnavailable, match=why):
        ask()

    assert len(either.requests) == spent().failed_calls == 2


def test_a_step_that_is_cut_off_is_not_passed_on(either):
    either.play(Cut("The port is 84"))
    with pytest.raises(ModelUnavailable, match=r"cut off.*llm_context_tokens"):
        search(model())


def test_a_server_that_refuses_a_schema_is_asked_without_from_then_on(scripted):
    scripted.play(Status(400, "Unknown field"), GOOD, GOOD)
    one = model()

    assert [one.structured("System.", "Port?", Answer).text for _ in "ab"] == ["8443"] * 2
    assert ["response_format" in r.body for r in scripted.requests] == [True, False, False]


def test_a_server_that_cannot_force_a_tool_is_only_offered_it(scripted):
    scripted.play(Status(400, "tool_choice must be auto"), Call("done", GOOD))

    assert search(model()) == "8443"
    assert [r.body["tool_choice"] for r in scripted.requests] == ["required", "auto"]


@pytest.mark.parametrize(
    "refusal",
    [Status(400, "m does not support tools"), Status(500, "tools param requires --jinja")],
)
def test_a_server_that_refuses_tools_still_gives_structured_replies(scripted, refusal):
    scripted.play(refusal, GOOD)
    one = model()

    for _ in ("refused", "remembered"):
        with pytest.raises(NoTools):
            search(one)

    assert one.structured("System.", "Port?", Answer).text == "8443"


def test_a_retry_waits_as_long_as_the_server_asks(either, pauses):
    either.play(Status(429, headers={"Retry-After": "7"}), Status(503), GOOD)

    assert ask() == "8443"
    assert pauses == [7, 2]
    assert (spent().calls, spent().failed_calls, spent().tokens) == (3, 2, 120)


@pytest.mark.parametrize("wait", ["3600", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_a_long_wait_is_given_up_at_once(either, pauses, wait):
    either.otherwise = Status(429, headers={"Retry-After": wait})

    with pytest.raises(ModelUnavailable, match=r"429.*asks for a wait"):
        ask()

    assert (len(either.requests), pauses) == (1, [])


@pytest.mark.parametrize(("status", "attempts"), [(429, 3), (500, 3), (401, 1), (404, 1)])
def test_retries_are_bounded_and_only_for_what_may_pass(either, status, attempts):
    either.otherwise = Status(status)

    with pytest.raises(ModelUnavailable, match=f"HTTP {status}"):
        ask()

    assert len(either.requests) == attempts


def test_a_timeout_is_not_retried_and_its_input_counts_as_spent(either):
    either.otherwise = Hang()

    with pytest.raises(ModelUnavailable, match="llm_timeout_seconds"):
        ask(llm_timeout_seconds=0.3)

    assert spent().calls == 1
    assert spent().tokens > 0


def test_a_server_that_is_down_is_named(scripted):
    scripted.shutdown()
    scripted.socket.close()
    with pytest.raises(ModelUnavailable, match=f"reached at 127.0.0.1:{scripted.server_port}"):
        ask()


@pytest.mark.parametrize("body", ["<html>Hello</html>", "{}", '{"choices": []}', "[1]"])
def test_a_response_that_is_no_completion_is_a_failure_of_the_model(either, body):
    either.otherwise = Status(200, body=body)
    with pytest.raises(ModelUnavailable):
        ask()


@pytest.mark.parametrize(
    "message",
    ["prompt is too long: 9 tokens > 8", "request (9 tokens) exceeds the available context size"],
)
def test_a_full_context_names_the_setting(either, message):
    either.otherwise = Status(400, message)

    with pytest.raises(ModelUnavailable, match=r"too long.*llm_context_tokens"):
        ask()

    assert len(either.requests) == 1


def test_input_that_fills_the_room_is_sent_and_far_more_is_not(scripted):
    scripted.otherwise = GOOD

    assert ask("x" * model().room) == "8443"
    with pytest.raises(ModelUnavailable, match="too long"):
        ask("x" * model().room * 3)

    assert len(scripted.requests) == spent().calls == 1


def test_tokens_are_estimated_where_none_are_reported(scripted):
    scripted.reports_usage = False
    scripted.play(GOOD)

    ask("word " * 800)

    assert 1000 < spent().tokens_today < 1300


def test_the_cap_stops_calls_until_the_next_day(scripted, monkeypatch):
    scripted.otherwise = GOOD
    with monkeypatch.context() as earlier:
        earlier.setattr(usage, "_today", lambda: "2020-01-01")
        ask(llm_daily_tokens=130)
        with pytest.raises(ModelUnavailable, match=r"daily cap.*llm_daily_tokens"):
            ask(llm_daily_tokens=130)
        assert len(scripted.requests) == 1

    ask(llm_daily_tokens=130)

    assert (spent().calls_today, spent().tokens_today) == (1, 120)
    assert (spent().model, spent().calls, spent().tokens) == ("openai:scripted", 2, 240)


def test_each_bank_has_its_own_cap_within_that_of_all(scripted):
    scripted.otherwise = GOOD
    home = Home(llm_daily_tokens=130, llm_total_daily_tokens=250)

    def ask_in(bank):
        return home.bank(bank).model().structured("System.", "Port?", Answer)

    ask_in("ada")
    with pytest.raises(ModelUnavailable, match="`llm_daily_tokens`"):
        ask_in("ada")
    ask_in("Ada")
    with pytest.raises(ModelUnavailable, match="`llm_total_daily_tokens`"):
        ask_in("default")

    served = home.for_caller(is_remote=True)
    seen = [status(served, bank_id=bank).spending.tokens for bank in ("ada", "Ada", "default")]
    assert seen == [120, 120, 0]


def test_processes_at_the_same_moment_share_the_cap(home):
    program = (
        "import contextlib, sys, backstory.llm.usage as l\n"
        "for _ in range(20):\n"
        "    with contextlib.suppress(l.ModelUnavailable): l.Usage(sys.argv[1], 500).reserve(10)"
    )
    processes = [subprocess.Popen([sys.executable, "-c", program, home]) for _ in range(4)]

    assert [process.wait() for process in processes] == [0] * 4
    assert (spent().calls, spent().tokens) == (50, 500)


def test_the_usage_file_keeps_no_text_even_if_an_error_quotes_it(scripted):
    scripted.otherwise = lambda request: Status(400, f"Cannot take {request.last}")

    with pytest.raises(ModelUnavailable, match="quillwort"):
        ask("quillwort")

    assert "HTTP 400" in spent().last_failure
    assert not support.traces("quillwort")


def test_a_damaged_usage_file_starts_again(scripted, home):
    support.write(home / "local" / "ledger.json", '{"days": [')
    scripted.play(GOOD)

    assert ask() == "8443"
    assert spent().calls == 1


def test_no_call_is_made_that_cannot_be_counted(scripted, home):
    support.write(home / "local", "a file")

    with pytest.raises(ModelUnavailable, match="Cannot count usage"):
        ask()

    assert not scripted.requests
