"""Check each client's wiring, by running the hook that its settings name."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from backstory.clients.table import CLIENTS
from backstory.core.errors import UnreadableFile
from backstory.core.strings import one_line
from backstory.doctor.finding import Finding
from backstory.home import Home
from backstory.local import files
from backstory.local.layout import HOME_FOLDER, Layout, find_home
from backstory.local.processes import OWN_CALL_VARIABLE
from backstory.setup.plan import Plan, installed_clients, plan_setup, wired
from backstory.setup.receipt import read_receipt

HOOK_SECONDS = 10  # as long as clients allow
WORKER_SECONDS = 20


def expected(home: Home) -> list[str]:
    """The clients that should be captured: those that were wired, or else all that there are."""
    chosen = {site.client for site in read_receipt(Path(home.path)).values()}
    for name in CLIENTS:
        with suppress(UnreadableFile):
            chosen |= {name} if wired(name).hooks else set()
    return [name for name in CLIENTS if name in chosen] or installed_clients()


def check(home: Home, names: list[str], *, can_write: bool) -> Iterator[Finding]:
    for name in names:
        try:
            yield _check(home, name, can_write)
        except UnreadableFile as error:
            yield Finding(name, "problem", f"{error}.", "Then run `backstory doctor --fix`.")
    for name in installed_clients():
        if name not in names:
            yield Finding(name, "note", "Not wired.", _setup(name))
    if not names:
        yield Finding("clients", "note", "None was found.", "Install one; run `backstory setup`.")


def _check(home: Home, name: str, can_write: bool) -> Finding:
    found = wired(name)
    problem = partial(Finding, name, "problem")
    rewire = partial(problem, cure=_setup(name), fix=partial(_rewire, home, name))
    commands = list(dict.fromkeys(map(tuple, found.hooks.values())))
    if not commands:
        return rewire(f"Not wired: {found.hooks_file} has no hook of ours.")
    for command in commands:
        store = find_home(command[3] if len(command) > 3 else None)
        if os.path.realpath(store) != os.path.realpath(home.path):  # perhaps on purpose
            return problem(f"Its hook writes to {store}, not to this store.", _setup(name))
        if can_write and (fault := _probe(home, list(command))):
            if _plan(home, name).changes:
                return rewire(fault)
            return problem(fault, "Mend what is logged, or else install backstory again.")
    if found.hooks_off_in:
        return problem(f"{found.hooks_off_in} turns all hooks off.", "Turn them on there.")
    if (plan := _plan(home, name)).changes:
        lines = [f"{line} in {change.path}" for change in plan.changes for line in change.summary]
        return rewire(f"Its wiring is incomplete or outdated. Setup would: {'; '.join(lines)}.")
    if not can_write:
        return Finding(name, "note", "Wired. Its hook was not run: the store cannot be written.")
    # The notes tell of what cannot be seen from here, such as an approval that the client wants.
    return Finding(name, "ok", " ".join(["Its hook runs, and reaches the store.", *plan.notes]))


def _setup(name: str) -> str:
    return f"Run `backstory setup --client {name}`."


def _plan(home: Home, name: str) -> Plan:
    return plan_setup([name], Path(home.path))


def _rewire(home: Home, name: str) -> str:
    plan = _plan(home, name)
    plan.apply()
    return " ".join(plan.problems or [f"Wired {CLIENTS[name].title}.", *plan.notes])


def _probe(home: Home, command: list[str]) -> str | None:
    """Send the Stop of a session that has said nothing: it goes all the way, and leaves nothing."""
    layout, session_id = home.bank().layout, f"doctor-{os.urandom(6).hex()}"
    payload = {
        "hook_event_name": "Stop",
        "session_id": session_id,
        "cwd": Path(home.path).anchor,
        "transcript_path": os.path.join(home.path, session_id),
    }
    try:
        done = subprocess.run(
            command,
            input=json.dumps(payload).encode(),
            env={key: value for key, value in os.environ.items() if key != OWN_CALL_VARIABLE},
            capture_output=True,
            timeout=HOOK_SECONDS,
        )
        if done.returncode:
            said = one_line(files.decode_output(done.stderr).strip().rpartition("\n")[2], 200)
            return f"Its hook {command[0]} ends with status {done.returncode}: {said}"
        if not os.path.exists(layout.open_session(session_id)):
            is_excluded = home.bank().policy.excludes_project(HOME_FOLDER)
            return None if is_excluded else "Its hook runs, and queues nothing."
        deadline = time.monotonic() + WORKER_SECONDS
        while _events(layout, session_id):
            if time.monotonic() > deadline:
                return f"Its hook queues an event, which no worker applies in {WORKER_SECONDS} s."
            time.sleep(0.05)
    except subprocess.TimeoutExpired:
        return f"Its hook {command[0]} does not end within {HOOK_SECONDS} s."
    except OSError as error:
        return f"Its hook {command[0]} cannot be run: {error.strerror}."
    finally:
        files.remove(layout.open_session(session_id))
    return None


def _events(layout: Layout, session_id: str) -> list[str]:
    paths = (os.path.join(layout.pending, n) for n in files.names_in(layout.pending, ".json"))
    return [path for path in paths if files.read_json(path).get("session_id") == session_id]
