import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from support import archived, ask, gist, hook, recalled, run, settle, write

from backstory.clients.transcript import read_transcript

PROMPT, ANSWER = "Why is the invoice a cent off?", "The cause was float rounding in total()."
SESSION = "id PRIMARY KEY, parent_id, directory, title, time_created, time_updated"
SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session ({SESSION});
CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, data);
CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, data);
CREATE TABLE IF NOT EXISTS session_v2 ({SESSION});
CREATE TABLE IF NOT EXISTS session_message (id PRIMARY KEY, session_id, type, seq, data);
CREATE TABLE IF NOT EXISTS session_part (message_id, ordinal, data);
"""
CLOCK = count(1_780_000_000_000, 1000)


def sql(statement, *values):
    with closing(sqlite3.connect(database())) as connection, connection:
        connection.executescript(SCHEMA)
        connection.execute(statement, values)


def database():
    folder = Path.home() / ".local/share/opencode"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / "opencode.db"


class Stored:
    """A session in the database, as version 1 or 2 writes it."""

    def __init__(self, version, folder, id="ses_1", parent=None):
        self.version, self.id, self.path = version, id, database() / id
        row = (id, parent, str(folder), "New session - 2026-05-28", next(CLOCK), next(CLOCK))
        table = "session" if version == 1 else "session_v2"
        sql(f"INSERT INTO {table} VALUES (?, ?, ?, ?, ?, ?)", *row)

    def say(self, role, text, *, done=True):
        at = next(CLOCK)
        self.last = f"msg_{at}"
        info = {"time": {"created": at} | ({"completed": at} if done else {})}
        part = {"type": "text", "text": text}
        if self.version == 1:
            row = (self.last, self.id, at, json.dumps(info | {"role": role}))
            sql("INSERT INTO message VALUES (?, ?, ?, ?)", *row)
            sql("INSERT INTO part VALUES (?, ?, ?)", at, self.last, json.dumps(part))
        else:
            info |= {"text": text} if role == "user" else {"content": [part]}
            row = (self.last, self.id, role, at, json.dumps(info))
            sql("INSERT INTO session_message VALUES (?, ?, ?, ?, ?)", *row)
        return self

    def turn(self, prompt=PROMPT, answer=ANSWER):
        return self.say("user", prompt).say("assistant", answer)

    def undo(self):
        for table in ("message", "session_message"):
            sql(f"DELETE FROM {table} WHERE id = ?", self.last)
        return self

    def read(self, cursor=None):
        [batch] = read_transcript(self.path, cursor=cursor)
        return [turn.text for turn in batch.turns], batch.cursor


@pytest.fixture(params=[1, 2])
def session(request, repo):
    return Stored(request.param, repo)


def exported(*messages, **info):
    export = {"info": {"id": "ses_1", "directory": "/work/shop"} | info, "messages": messages}
    path = write(Path("export.json"), json.dumps(export, indent=2))
    return [turn for batch in read_transcript(path) for turn in batch.turns]


def message(role, *parts, **info):
    return {"info": {"role": role} | info, "parts": parts}


def text(words, **fields):
    return {"type": "text", "text": words} | fields


def tool(name, given, status="completed", **state):
    return {"type": "tool", "tool": name, "state": {"status": status, "input": given} | state}


def test_what_opencode_wrote_in_anothers_name_is_left_out():
    messages = [
        message("user", text('"Fix the \\"total\\""'), text("Called Read", synthetic=True)),
        message("assistant", {"type": "reasoning", "text": "Hm."}, text("Fixed.")),
        message("user", {"type": "compaction"}),
        message("assistant", text("## Goal"), summary=True),
        message("assistant", error={"name": "MessageAbortedError"}),
    ]
    assert [(turn.text, turn.via) for turn in exported(*messages)] == [
        ('Fix the "total"', None),
        ("Fixed.", None),
        ("", "interruption"),
    ]
    assert exported(*messages, parentID="ses_0") == []


def test_tool_calls_have_their_outcomes():
    refusal = "The user rejected permission to use this call with the following feedback: Use uv"
    calls = [
        tool("bash", {"command": "pytest"}, output="FAILED test_a", metadata={"exit": 1}),
        tool("bash", {"command": "pip install x"}, "error", error=refusal),
        tool("apply_patch", {"patchText": "*** Begin Patch\n*** Add File: /work/shop/a.py\n"}),
        tool("edit", {"filePath": "/work/shop/b.py"}, "running"),
        tool("todowrite", {}),
        tool("question", {"questions": [{"question": "Which?"}]}, metadata={"answers": [["Red"]]}),
        tool(
            "task", {"description": "Look"}, output="task_id: 1\n<task_result>In a.</task_result>"
        ),
    ]
    found = exported(message("assistant", *calls))
    assert [(turn.text, turn.via or (turn.call and turn.call.outcome)) for turn in found] == [
        ("pytest", "failed"),
        ("pip install x", "rejected"),
        ("Use uv", "rejection"),
        ("a.py", "ok"),
        ("Which?", None),
        ("Red", "answer"),
        ("Look", "ok"),
        ("In a.", "subagent"),
    ]


def test_a_memory_tool_that_version_2_calls_from_a_script_is_known_for_one():
    inner = {"tool": "backstory.memory_recall", "status": "completed", "input": {"query": "cents"}}
    script = tool("execute", {"code": "…"}, metadata={"toolCalls": [inner]})
    [turn] = exported(
        {"type": "system", "text": "Tools."}, {"type": "assistant", "content": [script]}
    )
    assert turn.call.reads_memory


def test_import_finds_the_database_and_leaves_out_subagents(session, repo):
    session.turn()
    Stored(session.version, repo, "ses_2", parent="ses_1").turn("Explore", "Found it.")
    assert ask("import")["sessions"] == 1
    assert f"title: {json.dumps(PROMPT)[:-2]}" in gist()
    session.turn("And the tax?", "It is rounded once.")
    assert ask("import", database().parent)["turns"] == 2


def test_of_a_session_that_both_versions_hold_the_later_copy_is_read(repo):
    Stored(1, repo).turn()
    Stored(2, repo).turn().turn("And the tax?", "It is rounded once.")
    assert ask("import")["turns"] == 4


def test_reading_goes_on_from_the_last_finished_message(session):
    texts, cursor = session.say("user", PROMPT).say("assistant", "The ca", done=False).read()
    assert texts == [PROMPT]
    texts, cursor = session.undo().say("assistant", ANSWER).read(cursor)
    assert texts == [ANSWER]
    assert session.read(cursor)[0] == []
    assert session.undo().say("assistant", "Or not.").read(cursor)[0] == [PROMPT, "Or not."]


def test_an_answer_that_a_crash_cut_short_does_not_hold_back_the_rest(session):
    session.say("assistant", "The ca", done=False).turn()
    assert session.read()[0] == ["The ca", PROMPT, ANSWER]


def test_a_database_that_cannot_be_read_is_named(session, repo):
    sql("DROP TABLE session_v2")
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE a (b)")
    assert "not OpenCode's" in run("import", "other.db", status=1).stderr
    write(Path("other.db"), Path("other.db").read_bytes().replace(b"TABLE", b"TAB\xffE"))
    assert "schema is damaged" in run("import", "other.db", status=1).stderr

    database().write_bytes(database().read_bytes()[:200])
    hook("Stop", client="opencode", session_id="ses_1", cwd=repo, transcript_path=session.path)
    assert "opencode export" in run("status").stdout


# What each version of OpenCode does with a plugin, for one turn and then a new session.
HOSTS = {
    1: """
    const get = async ({ path: { id } }) => ({ data: describe(id) })
    const hooks = await plugin.server({ client: { session: { get } } })
    const request = async (sessionID, system = ["Theirs."]) => {
      await hooks["experimental.chat.system.transform"]({ sessionID }, { system })
      return system
    }
    const idle = (sessionID) =>
      hooks.event({ event: { type: "session.idle", properties: { sessionID } } })
    """,
    2: """
    const hooks = {}, events = new EventEmitter(), stream = on(events, "event")
    await plugin.setup({
      session: { get: async (s) => describe(s.sessionID), hook: (name, f) => (hooks[name] = f) },
      event: {
        async *subscribe() { for await (const [e] of stream) { yield e; events.emit("read") } },
      },
    })
    const request = async (sessionID, system = [{ text: "Theirs." }]) => {
      await hooks.context({ sessionID, system })
      return system.map((part) => part.text)
    }
    const idle = (sessionID) => {
      events.emit("event", { type: "session.execution.succeeded", data: { sessionID } })
      return once(events, "read")
    }
    """,
}
SCRIPT = """
import { EventEmitter, on, once } from "node:events"
import plugin from "./plugin.mjs"
const describe = (id) => ({ directory: process.argv[2], parentID: id === "sub" && "ses_1" })
HOST
await request("ses_1")
await idle("ses_1")
console.log(JSON.stringify([await request("ses_2"), await request("sub")]))
"""


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node to run the plugin")
@pytest.mark.parametrize("installed", [True, False])
def test_the_plugin_captures_and_briefs_and_never_fails(session, repo, installed):
    session.turn()
    run("setup", "--yes", "--no-import", "--client", "opencode")
    plugin = Path(".config/opencode/plugins/backstory.js").read_text("utf-8")
    write(Path("plugin.mjs"), plugin if installed else plugin.replace("backstory-hook", "gone"))
    write(Path("host.mjs"), SCRIPT.replace("HOST", HOSTS[session.version]))

    briefed, subagent = json.loads(subprocess.check_output(["node", "host.mjs", repo], timeout=60))
    settle()

    assert archived("ses_1") == [PROMPT, ANSWER] * installed
    assert briefed[0].startswith("Theirs.")
    assert ("a cent off" in briefed[-1]) == installed
    assert subagent == ["Theirs."]


def test_reverted_turns_are_rewound_even_once_they_are_deleted(session):
    session.turn().say("user", "Cache it in Memcached.")
    run("import", database())
    session.undo().turn("Page through the rows.", "Done.")
    run("import", database())
    run("import", database())
    assert archived("ses_1")[2:] == ["Cache it in Memcached.", "Page through the rows.", "Done."]
    assert not recalled("Memcached", "--scope", "all")


def test_a_revert_holds_until_it_is_taken_back():
    messages = [
        message("user", text(words), id=f"m{n}", time={"created": next(CLOCK)})
        for n, words in enumerate([PROMPT, "Cache it in Memcached."])
    ]
    for info in ({}, {"revert": {"messageID": "m1"}}, {}):
        exported(*messages, **info)
        run("import", "export.json")
        assert bool(recalled("Memcached", "--scope", "all")) == (not info)
        assert len(archived("ses_1")) == 2


def test_a_subagents_edits_are_taken_from_its_own_session(repo):
    def answer(session, part):
        session.say("assistant", "")
        sql("INSERT INTO part VALUES (?, ?, ?)", next(CLOCK), session.last, json.dumps(part))

    parent, child = Stored(1, repo), Stored(1, repo, "ses_2", parent="ses_1")
    answer(child, tool("edit", {"filePath": str(repo / "a.py")}))
    answer(
        parent,
        tool("task", {"description": "Fix"}, output="Done.", metadata={"sessionId": "ses_2"}),
    )
    assert ask("import", database())["subagent_sessions"] == 1
    assert archived("ses_1") == ["Fix", "a.py", "Done."]
