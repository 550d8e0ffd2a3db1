"""Secrets reach no file by any way in, files are their owner's, and nothing leaves the machine."""

import asyncio
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import (
    Session,
    archived,
    brief,
    capture,
    configure,
    finish,
    git,
    hook,
    json_lines,
    no_worker,
    recall,
    recalled,
    records,
    run,
    serving,
    spawn,
    traces,
    wait_until,
    write,
)

from backstory import InvalidInput, Memory

pytestmark = pytest.mark.real_worker

TELLTALE = "Zq7Lk3Wx9"  # the part of each secret that is looked for
SECRETS = {
    "key": "gh" + f"p_{TELLTALE * 4}",
    "pattern": f"ACME-{TELLTALE}-0042",
    "private": f"<private>Offer\n{TELLTALE}</private>",
}
PATTERN = r"redact = ['ACME-\w+-\d{4}']"


@pytest.fixture(params=SECRETS)
def secret(request):
    configure(PATTERN)
    return SECRETS[request.param]


@pytest.mark.promise("Secrets reach no lasting file")
def test_no_secret_comes_in_with_a_session(repo, tmp_path, secret):
    text, branch = f"pelican {secret} flamingo", f"fix/{secret}".replace("\n", "-")
    git(repo, "checkout", "-b", branch)
    straddling = f"{'x ' * 241}{secret}"  # the cut of a tool's target falls inside it
    for id, read in (("s1", Session.hook), ("s2", Session.imported)):
        session = Session(repo, id, branch=branch).turn(f"{id} {text}", text)
        session.call("Bash", {"command": text}, text, failed=True)
        session.call("WebSearch", {"query": straddling})
        session.append(json_lines([{"type": "custom-title", "customTitle": text}]))
        unfinished = {"type": "tool_use", "id": "u", "name": "Bash", "input": {"command": text}}
        read(session.append(session.line("assistant", [unfinished])))
    hook("Stop", session_id="s3", cwd=repo, prompt=text, last_assistant_message=text)
    line = {"session": "s4", "role": "user", "content": text, "speaker": secret}
    run("import", write(tmp_path / "chat.jsonl", json_lines([line])))
    brief(repo)

    assert not traces(TELLTALE)
    for id in ("s1", "s2", "s3", "s4"):
        assert archived(id)[0].endswith("pelican [redacted] flamingo")


@pytest.mark.promise("Secrets reach no lasting file")
async def test_no_secret_comes_in_by_a_command_or_the_api(secret):
    text, memory = f"pelican {secret} flamingo", Memory()
    metadata = {"about": [text], secret: 1}
    old = capture(text)
    new = await memory.retain(f"new {text}", metadata=metadata, idempotency_key=secret)
    messages = [{"role": "user", "content": text}]
    await memory.retain_conversation(messages, session_id="s1", metadata=metadata)
    run("supersede", old, "--by", new.id, "--reason", text)
    run("mental-model", "create", text, "--query", text)
    run("reflect", "--save")

    assert not traces(TELLTALE)
    assert "new pelican [redacted] flamingo" in recalled("flamingo")


@pytest.mark.promise("Secrets reach no lasting file")
def test_no_secret_comes_in_from_an_agent(repo):
    configure(PATTERN)
    text = f"pelican {' '.join(SECRETS.values())} flamingo"
    Session(repo).turn("Why is checkout slow?", "The cart query lacks an index.").imported()
    with serving(repo) as agent:
        old = agent.call("capture", text="We deploy with Fabric.").split()[2].rstrip(",")
        new = agent.call("capture", text=text).split()[2].rstrip(",")
        agent.call("supersede", id=old, by=new, reason=text)
        agent.call("reflect", sections={"key-discoveries": text}, save=True)

    assert not traces(TELLTALE)
    [reflection] = records("reflect")
    assert "pelican [redacted]" in reflection.read_text("utf-8")
    assert recalled("flamingo", "--type", "note", cwd=repo)


def test_a_failed_event_keeps_no_secret(home, secret):
    event = {"kind": secret, "answer": f"pelican {secret}"}  # its kind is quoted in the reason
    write(home / "inbox" / "pending" / "0.json", json.dumps(event))
    run("normalize")

    assert traces("pelican") == ["inbox/failed/0.json"]
    assert not traces(TELLTALE)


def test_the_log_keeps_no_secret(repo):
    configure(f'[agentic_reflect]\n"{SECRETS["key"]}" = 1')  # the worker's complaint quotes it
    hook("Stop", cwd=repo, summary="Done.", wait=False)
    wait_until(lambda: "local/problems.log" in traces("[redacted]"))

    assert "local/problems.log" not in traces(TELLTALE)


async def test_each_home_in_a_process_has_its_own_patterns(tmp_path):
    memories = {word: Memory(tmp_path / word, redact=[word]) for word in ("heron", "stork")}
    notes = [f"Note {number}: heron, stork" for number in range(4)]
    await asyncio.gather(*(memory.retain(note) for note in notes for memory in memories.values()))

    for word, memory in memories.items():
        hits = (await memory.recall("note")).hits
        assert sorted(hit.text for hit in hits) == [n.replace(word, "[redacted]") for n in notes]


def test_a_pattern_spares_ids():
    configure("redact = ['\\b[a-z0-9]{10}\\b']")
    id = capture("Ticket ab12cd34ef is closed.")
    run("reindex")
    assert [(hit["id"], hit["text"]) for hit in recall("ticket")] == [
        (id, "Ticket [redacted] is closed.")
    ]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (["ok", "quillwort("], "pattern 2 of `redact` is not a regular expression: missing )"),
        (["(quillwort)*"], "pattern 1 of `redact` matches empty text"),
        ("quillwort", "`redact`"),
    ],
)
async def test_a_bad_pattern_is_named_without_being_repeated(setting, cause):
    with pytest.raises(InvalidInput) as refusal:
        await Memory(redact=setting).retain("x")
    configure(f"redact = {json.dumps(setting)}")
    for told in (run("capture", "x", status=1).stderr, str(refusal.value)):
        assert cause in told
        assert "quillwort" not in told


@pytest.mark.skipif(os.name == "nt", reason="Windows has no modes")
def test_files_are_their_owners_alone_whatever_the_umask(repo, home):
    before = os.umask(0)
    try:
        run("setup", "--yes", "--client", "claude-code")
        (home / "local").mkdir(mode=0o700, exist_ok=True)  # for the lock that the test holds
        with no_worker():
            session = Session(repo).turn("Why is checkout slow?", "No index.").hook(wait=False)
            waiting = {path: path.stat().st_mode for path in home.rglob("*")}
        run("normalize")
        session.imported("--bank", "other")
        write(home / "inbox" / "pending" / "0.json", "{")
        for command in (
            ["pause"],
            ["forget", capture("x"), "-y"],
            ["reflect", "--save"],
            ["distill"],
        ):
            run(*command, cwd=repo)
        brief(repo)
    finally:
        os.umask(before)
    modes = waiting | {path: path.stat().st_mode for path in (home, *home.rglob("*"))}
    made_by_the_test = {"worker.lock"}
    assert [p for p, mode in modes.items() if mode & 0o077 and p.name not in made_by_the_test] == []


# Loaded by every Python process that the test starts, and by those that they start.
WATCHER = """
import sys

def watch(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect", "socket.sendto"):
        address = arguments[:2] if "get" in event else arguments[1]
        with open({log!r}, "a") as log:
            print(*address[:2], sep=":", file=log)
        if address[0] != "127.0.0.1":
            raise OSError("the test allows no such connection")

sys.addaudithook(watch)
"""


@pytest.fixture
def contacted(tmp_path, monkeypatch):
    """The addresses that have been looked up or connected to."""
    log = write(tmp_path / "watch" / "log", "")
    write(log.with_name("sitecustomize.py"), WATCHER.format(log=str(log)))
    monkeypatch.setenv("PYTHONPATH", str(log.parent), prepend=os.pathsep)
    return lambda: set(log.read_text().split())


@pytest.mark.promise("Nothing is spent or sent unasked")
def test_nothing_goes_on_the_network_unasked(repo, contacted, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "merely-there")
    monkeypatch.setenv("OPENAI_API_KEY", "merely-there")
    Session(repo).turn("Why is checkout slow?", "The cart query lacks an index.").hook()
    assert brief(repo)
    for command in (["setup", "--yes", "--client", "codex"], ["reflect", "checkout"], ["distill"]):
        finish(spawn(*command, cwd=repo))
    with serving(repo) as agent:
        assert "cart query" in agent.call("recall", query="cart index")

    assert contacted() == set()


@pytest.mark.promise("Nothing is spent or sent unasked")
def test_only_the_download_and_the_named_model_are_called(repo, contacted, scripted, tmp_path):
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(f"{self.path}\n{self.headers}")
            self.send_error(404)

        do_GET = do_POST = do_HEAD  # noqa: N815

        def log_message(self, *args):
            pass

    capture("Checkout is slow in Larkspur.", cwd=repo)
    scripted.play({"answer": "It is slow.", "answered": True, "citations": []})
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = {
            "BACKSTORY_EMBEDDINGS": "on",
            "HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": "0",
            "HF_TOKEN": "merely-there",
        }
        finish(spawn("reflect", "why is Larkspur slow?", cwd=repo, env=env))
        hub.shutdown()

    assert contacted() == {f"127.0.0.1:{server.server_port}" for server in (hub, scripted)}
    assert all(request.startswith("/Xenova/all-MiniLM-L6-v2/resolve/") for request in requests)
    assert not any(word in "".join(requests) for word in ("Larkspur", "merely-there"))
