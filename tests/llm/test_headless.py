"""`client:NAME`, with fake clients that are alone on PATH."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import support
from filelock import FileLock, Timeout

from backstory.core.settings import Settings
from backstory.llm.grounding import ask_with_tools
from backstory.llm.model import ModelUnavailable, NoTools, configured_model
from backstory.llm.usage import spending
from backstory.local.processes import OWN_CALL_MARKER

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the fakes need a #! line")

PROGRAMS = {"claude-code": "claude", "codex": "codex", "gemini": "gemini"}
ANSWER = '{"text": "8443"}'
OUTPUTS = {
    "claude-code": json.dumps(
        {
            "result": ANSWER,
            "usage": {"input_tokens": 1, "cache_read_input_tokens": 99, "output_tokens": 20},
        }
    ),
    "codex": support.json_lines(
        [
            {"type": "item.completed", "item": {"type": "agent_message", "text": "Thinking."}},
            {"type": "item.completed", "item": {"type": "agent_message", "text": ANSWER}},
            {"type": "turn.completed", "usage": {"input_tokens": 100, "output_tokens": 20}},
        ]
    ),
    "gemini": "Loaded cached credentials.\n"
    + json.dumps(
        {
            "response": ANSWER,
            "stats": {"models": {"m": {"tokens": {"prompt": 100, "candidates": 20}}}},
        },
        indent=2,
    ),
}
PREAMBLE = f"""#!/bin/sh
'''exec' "{sys.executable}" "$0" "$@"
'''
import json, os, subprocess, sys, time
from pathlib import Path
prompt = sys.stdin.buffer.read().decode()
files = {{str(p): p.read_text() for p in Path().rglob("*") if p.is_file()}}
call = dict(args=sys.argv[1:], prompt=prompt, cwd=os.getcwd(), files=files)
with open(Path.home() / "calls", "a") as log:
    print(json.dumps(call), file=log)
"""


@dataclass
class Answer:
    text: str


@pytest.fixture(autouse=True)
def fake(tmp_path, monkeypatch):
    """Install a client that logs its call, then runs the code."""
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))

    def fake(code, client="claude-code"):
        support.write(tmp_path / "bin" / PROGRAMS[client], PREAMBLE + code).chmod(0o700)

    return fake


def calls():
    log = Path.home() / "calls"
    return list(map(json.loads, log.read_bytes().splitlines())) if log.exists() else []


def model(client="claude-code", **settings):
    return configured_model(str(support.store()), Settings(llm=f"client:{client}", **settings))


def ask(client="claude-code", prompt="Which port has quillwort?", **settings):
    return model(client, **settings).structured("System.", prompt, Answer).text


@pytest.mark.parametrize(
    ("client", "switches"),
    [
        ("claude-code", ["--tools=", "--strict-mcp-config"]),
        ("codex", ["shell_tool=false", "--sandbox=read-only", '{"a.b"={enabled=false}}']),
        ("gemini", ['"core": ["list_background_processes"]', "--allowed-mcp-server-names=none"]),
    ],
)
def test_a_client_answers_from_stdin_with_tools_and_servers_off(fake, home, client, switches):
    support.write(Path.home() / ".codex" / "config.toml", '[mcp_servers."a.b"]\ncommand = "x"')
    fake(f"print({OUTPUTS[client]!r})", client)

    assert ask(client) == "8443"

    [call] = calls()
    given = " ".join([*call["args"], *call["files"].values()])
    assert all(switch in given for switch in switches)
    assert "quillwort" in call["prompt"]
    assert "quillwort" not in given
    assert not Path(call["cwd"]).exists()
    assert spending(str(home), Settings()).tokens == 120


@pytest.mark.parametrize(
    ("llm", "client", "name"),
    [
        ("client", "codex", "client:codex"),
        ("client", "claude-code", "client:claude-code"),
        ("client", "cursor", None),
        ("client", "chatgpt", None),
        ("client", None, None),
        ("client:gemini", "codex", "client:gemini"),
        ("ollama:m", "cursor", "ollama:m"),
    ],
)
def test_a_session_goes_only_to_its_own_client_unless_a_model_is_named(home, llm, client, name):
    chosen = configured_model(str(home), Settings(llm=llm), client)
    assert (chosen and chosen.name) == name


@pytest.mark.parametrize(
    ("client", "instructions", "variable"),
    [("codex", "AGENTS.md", "CODEX_HOME"), ("gemini", "GEMINI.md", "GEMINI_CLI_HOME")],
)
def test_a_client_keeps_its_sign_in_but_not_the_persons_instructions(
    fake, client, instructions, variable
):
    real = Path.home() / f".{client}"
    support.write(real / instructions, "Answer in verse.")
    sign_in = support.write(real / "auth.json", "old")
    renew = f"[p.write_text('new') for p in Path(os.environ[{variable!r}]).rglob('auth.json')]"
    fake(f"{renew}\nprint({OUTPUTS[client]!r})", client)

    assert ask(client) == "8443"

    assert "Answer in verse." not in calls()[0]["files"].values()
    assert sign_in.read_text() == "new"


def test_codex_keeps_its_folder_if_its_sign_in_is_in_the_keyring(fake):
    support.write(Path.home() / ".codex/AGENTS.md", "Answer in verse.")
    support.write(Path.home() / ".codex/config.toml", 'cli_auth_credentials_store = "keyring"')
    fake("print(json.dumps({'text': os.environ.get('CODEX_HOME', 'real')}))", "codex")
    assert ask("codex") == "real"


def test_a_client_takes_no_tools():
    with pytest.raises(NoTools):
        ask_with_tools(model(), "System.", [], Answer, "Port?", iterations=1)


def test_a_repair_tells_the_client_what_it_replied(fake):
    fake(f"print({ANSWER!r} if 'cannot be used' in prompt else 'It is 8443.')")

    assert ask() == "8443"
    assert "It is 8443." in calls()[1]["prompt"]


def test_a_memory_cannot_attach_a_file_and_is_still_quoted_exactly(fake):
    fake("print(json.dumps({'text': prompt.splitlines()[-1]}))")

    assert ask(prompt="See @notes.txt") == "See @notes.txt"
    assert "@" not in calls()[0]["prompt"]


def test_a_missing_client_is_named():
    with pytest.raises(ModelUnavailable, match="`codex` on PATH"):
        ask("codex")


@pytest.mark.parametrize(
    ("client", "code"),
    [
        ("claude-code", """print('{"is_error": true, "result": "Log in"}')"""),
        ("codex", """print('{"type": "turn.failed", "error": {"message": "Log in"}}')"""),
        ("gemini", """sys.exit('{"error": {"message": "Log in"}}')"""),
        ("gemini", "sys.exit('Log in')"),
    ],
)
def test_a_failing_client_is_quoted_and_not_run_again(fake, client, code):
    fake(code, client)

    with pytest.raises(ModelUnavailable, match=r"\(Log in\)"):
        ask(client)

    assert len(calls()) == 1


def test_a_timeout_ends_the_client_and_its_children(fake, tmp_path):
    lock = tmp_path / "held"
    fake(f"import filelock\nwith filelock.FileLock({str(lock)!r}):\n os.fork()\n time.sleep(600)")

    with pytest.raises(ModelUnavailable, match="timed out"):
        ask(llm_timeout_seconds=2)

    try:
        with FileLock(lock, timeout=support.PATIENCE):
            pass
    except Timeout:
        pytest.fail("a child of the client still holds the lock")


def test_only_the_transcript_of_our_own_call_is_removed_from_gemini(fake):
    chats = Path.home() / ".gemini" / "tmp"
    support.write(chats / "backstory-site" / ".project_root", str(Path.home()))
    code = f"ours = Path({str(chats)!r}, Path.cwd().name); ours.mkdir()\n"
    fake(code + f"(ours / '.project_root').write_text(os.getcwd()); print({ANSWER!r})", "gemini")

    ask("gemini")

    assert os.listdir(chats) == ["backstory-site"]


@pytest.mark.real_worker
def test_a_key_and_a_client_that_are_merely_there_are_not_used(fake, home, scripted, monkeypatch):
    fake("")
    monkeypatch.delenv("BACKSTORY_LLM")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", scripted.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
    support.write(Path(".env"), "ANTHROPIC_API_KEY=dummy\nBACKSTORY_LLM=client:claude-code\n")

    support.Session(Path.cwd()).turn("Fix the invoice rounding.", "It is fixed.").hook()

    assert support.records()
    assert configured_model(str(home), Settings()) is None
    assert (calls(), scripted.requests, spending(str(home), Settings()).calls) == ([], [], 0)


@pytest.mark.real_worker
def test_our_own_call_is_not_briefed_or_captured_and_starts_no_other(fake):
    support.configure('llm = "client:claude-code"')
    support.capture("Staging runs on port 8443.", "--global")
    fake(f"""
sys.path.insert(0, {os.path.dirname(support.__file__)!r})
import support
from backstory.core.settings import Settings
from backstory.llm.model import configured_model
assert support.brief(Path.cwd()) == ""
support.Session(Path.cwd()).turn(prompt, "Larkspur.").hook(last_assistant_message="Larkspur.")
assert configured_model(".", Settings(llm="client:claude-code")) is None
print({ANSWER!r})
""")

    assert ask() == "8443"
    support.run("import", Path.home() / ".claude")

    assert len(calls()) == 1
    assert support.records() == support.traces("quillwort") == support.traces("larkspur") == []


def transcript(client, *prompts):
    if client == "claude-code":
        session = support.Session(Path.cwd())
        for prompt in prompts:
            session.turn(prompt, "Larkspur.")
        return session.path
    if client == "codex":
        entries = [{"type": "session_meta", "payload": {"id": "s1"}}]
        for prompt in prompts:
            for type, text in (("user_message", prompt), ("agent_message", "Larkspur.")):
                entries.append({"type": "event_msg", "payload": {"type": type, "message": text}})
    else:
        entries = [{"sessionId": "s1", "projectHash": "0"}]
        for n, prompt in enumerate(prompts):
            entries.append({"id": f"u{n}", "type": "user", "content": prompt})
            entries.append({"id": f"g{n}", "type": "gemini", "content": "Larkspur."})
    return support.write(Path.home() / "session.jsonl", support.json_lines(entries))


@pytest.mark.parametrize("client", PROGRAMS)
def test_import_skips_a_transcript_only_if_it_opens_with_the_marker(client):
    support.run("import", transcript(client, f"{OWN_CALL_MARKER}\n\nSystem."))
    assert not support.traces("larkspur")

    support.run(
        "import",
        transcript(client, f"What is {OWN_CALL_MARKER}?", OWN_CALL_MARKER),
    )
    assert support.traces("larkspur")
