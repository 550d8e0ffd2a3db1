"""Drive backstory as a person and a client do: commands, the hook, repositories and transcripts."""

import json
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import time
import uuid
from contextlib import chdir, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

from click.testing import CliRunner
from filelock import FileLock
from postgres_server import rows_holding

from backstory.cli import backstory
from backstory.local.files import make_folder
from backstory.local.layout import DEFAULT_BANK, find_home

COMMAND = shutil.which("backstory", path=sysconfig.get_path("scripts"))
HOOK = shutil.which("backstory-hook", path=sysconfig.get_path("scripts"))
PATIENCE = 60  # seconds after which a wait counts as a hang
REAL_WORKER = False  # conftest sets it for a test that is marked `real_worker`
_HOOK_ALONE = """
import backstory.local.processes
backstory.local.processes.start_worker = lambda home, bank: None
from backstory.hook import main
main()
"""


def store():
    return Path(find_home())


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def edit(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    write(path, text.replace(old, new))


def configure(toml):
    write(store() / "config.toml", toml)


# Commands


def run(*args, cwd=".", stdin=None, env=None, status=0):
    """Run a command in this process, which is ten times quicker than `spawn`."""
    with chdir(cwd):
        result = CliRunner().invoke(
            backstory, list(map(str, args)), input=stdin, env=env, catch_exceptions=False
        )
    assert result.exit_code == status, result.output
    return result


def spawn(*args, cwd=None, env=None):
    """Start the installed command. `finish` waits for it."""
    return _start([COMMAND, *args], cwd, env)


def finish(process, stdin=b"", *, status=0):
    """The process's stdout and stderr, once it has ended with this status."""
    with process:
        try:
            streams = process.communicate(stdin, timeout=PATIENCE)
        finally:
            process.kill()
    out, err = (stream.decode() for stream in streams)
    assert process.returncode == status, out + err
    return out, err


def _start(command, cwd, env):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(list(map(str, command)), cwd=cwd, env=os.environ | (env or {}), **pipes)


def ask(*args, **options):
    return json.loads(run(*args, "--json", **options).stdout)


def capture(text, *args, **options):
    return ask("capture", text, *args, **options)["id"]


def observe(statement, *, project="shop", **fields):
    """Write an observation as a model would have, and return its id."""
    id = f"o{uuid.uuid5(uuid.NAMESPACE_OID, statement).hex[:9]}"
    own = {"id": id, "type": "observation", "kind": "pitfall", "title": statement}
    own |= {"written_by": "a-model", "occurred_at": "2026-03-02T12:00:00Z"}
    front = json.dumps(own | {"sources": ["gsource:t3"]} | fields)
    write(store() / "projects" / project / f"{id}.md", f"---\n{front}\n---\n{statement}\n")
    run("normalize")
    return id


def recall(*args, **options):
    return ask("recall", *args, **options)["hits"]


def recalled(*args, **options):
    """The text of each hit."""
    return [hit["text"] for hit in recall(*args, **options)]


def context(*args, **options):
    return ask("context", *args, **options)["context"]


# The hook


def spawn_hook(client="claude-code", *args, cwd=None, env=None):
    return _start([HOOK, client, *args], cwd, env)


def hook(event, *, client="claude-code", env=None, wait=True, **payload):
    """Send one event, and wait until it has been applied. Returns what the hook printed.

    A worker takes far longer to start than to work, so `normalize` stands in for it where it can.
    A session's start waits for its worker, and `env` may be meant for the worker too.
    """
    payload = {"hook_event_name": event, "session_id": "s1", "cwd": Path.cwd()} | payload
    data = json.dumps(payload, default=str).encode()
    if REAL_WORKER or env or not wait or event.lower() == "sessionstart":
        out, _ = finish(spawn_hook(client, env=env), data)
        if wait:
            settle()
    else:
        out, _ = finish(_start([sys.executable, "-P", "-c", _HOOK_ALONE, client], None, None), data)
        for root in {path.parents[2] for path in pending()}:
            run("normalize", "--bank", DEFAULT_BANK if root == store() else unquote(root.name))
    return out


def brief(cwd, **payload):
    """What a session that starts in this folder is told."""
    out = hook("SessionStart", cwd=cwd, **{"session_id": "new", "source": "startup"} | payload)
    return json.loads(out)["hookSpecificOutput"]["additionalContext"] if out else ""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.01)


def workers(folder):
    """The command lines of the running workers whose store lies in this folder."""
    lines = []
    if os.path.isdir("/proc/self"):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                lines.append(Path("/proc", pid, "cmdline").read_bytes())
    else:
        lines = subprocess.check_output(["ps", "-axww", "-o", "args"]).splitlines()
    return [line for line in lines if b"backstory.hook.worker" in line and bytes(folder) in line]


def pending():
    return sorted(store().glob("**/inbox/pending/*.json"))


def settle():
    """Wait until the workers have emptied every inbox and gone."""
    wait_until(lambda: not pending() and not workers(store()))


@contextmanager
def no_worker():
    """Make the workers that hooks start give up, so that events stay pending."""
    make_folder(str(store() / "local"))
    with FileLock(write(store() / "local" / "worker.lock", "")):
        yield
        wait_until(lambda: not workers(store()))


# What is on disk


def records(type="gist", root=None):
    files = ((root or store()) / "projects").rglob("*.md")
    return sorted(path for path in files if f"\ntype: {type}\n".encode() in path.read_bytes())


def gist():
    """The text of the store's only gist."""
    [path] = records()
    return path.read_text(encoding="utf-8")


def archived(session_id, root=None):
    """The text of each of a session's turns in the archive."""
    for path in ((root or store()) / "inbox" / "processed").glob("*.json"):
        if json.loads(path.read_bytes())["origin"]["session_id"] == session_id:
            lines = path.with_suffix(".jsonl").read_bytes().splitlines()
            return [json.loads(line)["text"] for line in lines]
    return []


def traces(word):
    """The store's files that hold the word, in their bytes or in their name; and tables."""
    home = os.environ["BACKSTORY_HOME"]
    found = rows_holding(home, word) if "://" in home else []
    for path in filter(Path.is_file, store().rglob("*")):
        name = path.relative_to(store()).as_posix()
        if word.lower() in name.lower() or word.lower().encode() in path.read_bytes().lower():
            found.append(name)
    return found


def delete_index():
    for path in store().glob("index.db*"):
        path.unlink()


# Repositories and transcripts


def git(folder, *args):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    command = ["git", "-C", folder, *identity, *args]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def make_repo(folder, remote=None):
    """A repository on the branch main, with a root commit that no other has."""
    folder.mkdir(parents=True)
    git(folder, "init", "-b", "main")
    git(folder, "commit", "--allow-empty", "-m", f"Start {uuid.uuid4()}")
    if remote:
        git(folder, "remote", "add", "origin", remote)
    return folder


def json_lines(entries):
    return "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)


class Session:
    """A Claude Code session, which writes its transcript as it goes."""

    def __init__(self, cwd, id="s1", *, at=None, branch="main"):
        self.cwd, self.id, self.branch = cwd, id, branch
        self.at = at or datetime.now(UTC) - timedelta(minutes=5)
        self.path = write(Path.home() / ".claude" / "projects" / "work" / f"{id}.jsonl", "")

    def line(self, role, content, **fields):
        self.at += timedelta(seconds=1)
        entry = {
            "type": role,
            "uuid": str(uuid.uuid4()),
            "sessionId": self.id,
            "cwd": str(self.cwd),
            "gitBranch": self.branch,
            "timestamp": self.at.isoformat(),
            "message": {"role": role, "content": content},
        }
        return json_lines([entry | fields])

    def append(self, text):
        with self.path.open("ab") as file:
            file.write(text if isinstance(text, bytes) else text.encode())
        return self

    def user(self, content, **fields):
        return self.append(self.line("user", content, **fields))

    def assistant(self, text):
        return self.append(self.line("assistant", [{"type": "text", "text": text}]))

    def turn(self, prompt, answer):
        return self.user(prompt).assistant(answer)

    def call(self, name, arguments, output="", *, failed=False):
        id = str(uuid.uuid4())
        use = {"type": "tool_use", "id": id, "name": name, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": id, "content": output, "is_error": failed}
        return self.append(self.line("assistant", [use])).user([result])

    def fork(self, id):
        """A session that opens with copies of this one's lines."""
        fork = Session(self.cwd, id, at=self.at, branch=self.branch)
        entries = map(json.loads, self.path.read_bytes().splitlines())
        return fork.append(json_lines(entry | {"sessionId": id} for entry in entries))

    def hook(self, event="Stop", **payload):
        own = {"session_id": self.id, "cwd": self.cwd, "transcript_path": self.path}
        hook(event, **own | payload)
        return self

    def imported(self, *args):
        run("import", self.path, *args)
        return self


# The page


def hidden_fields(response):
    """What a form on the page sends by itself."""
    return dict(re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', response.text))


# The MCP server


class Client:
    def __init__(self, process):
        self.process = process

    def send(self, method, params, **fields):
        message = {"jsonrpc": "2.0", "method": method, "params": params} | fields
        self.process.stdin.write(json.dumps(message).encode() + b"\n")
        self.process.stdin.flush()

    def request(self, method, **params):
        self.send(method, params, id=1)
        return json.loads(self.process.stdout.readline())["result"]

    def call(self, tool, *, fails=False, **arguments):
        result = self.request("tools/call", name=f"memory_{tool}", arguments=arguments)
        assert result.get("isError", False) == fails, result
        return result["content"][0]["text"]


@contextmanager
def serving(cwd, *args):
    with spawn("mcp", *args, cwd=cwd) as process:
        try:
            client = Client(process)
            about = {"name": "test", "version": "1"}
            client.greeting = client.request(
                "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about
            )
            client.send("notifications/initialized", {})
            yield client
            process.stdin.close()
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()
