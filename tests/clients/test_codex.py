import json
import sys
from importlib import import_module

import pytest
from support import archived, ask, json_lines, run, write

from backstory.clients.transcript import read_transcript
from backstory.core.sessions import Artefact

COMMIT = "git commit -m Fix"
COMMITTED = "[main 1234abc] Fix\n"


def header(**fields):
    return {"type": "session_meta", "payload": {"id": "c1", "cwd": "/shop", **fields}}


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def completed(kind, **fields):
    return event("item_completed", item={"type": kind, **fields})


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def call(name, key="k", **arguments):
    return item("function_call", name=name, call_id=key, arguments=json.dumps(arguments))


def output(text, key="k"):
    return item("function_call_output", call_id=key, output=text)


@pytest.fixture
def read(tmp_path):
    def read(*lines):
        path = tmp_path / "rollout.jsonl"
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
        return next(read_transcript(path), None)

    return read


def test_each_message_is_kept_once_and_injected_ones_never(read):
    batch = read(
        header(),
        item("message", role="user", content=[{"text": "# AGENTS.md instructions for /shop"}]),
        item("message", role="user", content=[{"text": "Fix it"}]),
        event(
            "user_message", message="# Context from my IDE setup:\n## My request for Codex:\nFix it"
        ),
        completed("Plan", text="# Plan"),
        completed("AgentMessage", content=[{"type": "Text", "text": "Done"}]),
        item("message", role="assistant", content=[{"text": "Done"}]),
        event("task_complete", last_agent_message="Done"),
        event("turn_aborted", reason="interrupted"),
        event("never_seen"),
    )
    assert [(turn.via, turn.text) for turn in batch.turns] == [
        (None, "Fix it"),
        ("plan", "# Plan"),
        (None, "Done"),
        ("interruption", ""),
    ]
    assert batch.skipped == 1


RAN = {"command": ["bash", "-lc", COMMIT], "exit_code": 0, "aggregated_output": COMMITTED}
SCRIPT = item(
    "custom_tool_call",
    name="exec",
    call_id="k",
    input=f'await tools.exec_command({{cmd: "{COMMIT}"}})',
)
SCRIPT_OUTPUT = output(
    "Script completed\nOutput:\n" + json.dumps({"exit_code": 0, "output": COMMITTED})
)
EXITED = f"Process exited with code 0\nOutput:\n{COMMITTED}"


@pytest.mark.parametrize(
    "lines",
    [
        [
            call("shell", command=RAN["command"]),
            output(json.dumps({"output": COMMITTED, "metadata": {"exit_code": 0}})),
        ],
        [
            call("exec_command", cmd=COMMIT),
            event("exec_command_end", call_id="k", **RAN),
            output(EXITED),
        ],
        [
            call("exec_command", cmd=COMMIT),
            output(EXITED),
            event("exec_command_end", call_id="k", **RAN),
        ],
        [
            call("exec_command", cmd=COMMIT),
            output("Process running with session ID 7\nOutput:\n"),
            call("write_stdin", "poll", session_id=7),
            output(EXITED, "poll"),
        ],
        [SCRIPT, SCRIPT_OUTPUT],
        [SCRIPT, completed("CommandExecution", id="e", **RAN), SCRIPT_OUTPUT],
    ],
)
def test_a_command_is_one_turn_in_every_format(read, lines):
    [turn] = read(header(), *lines).turns
    assert (turn.text, turn.call.outcome) == (COMMIT, "ok")
    assert turn.call.artefacts == (Artefact("commit", "1234abc", "Fix"),)


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Exit code: 2\nOutput:\nno rule", "failed"),
        ("Exit code: 0\nOutput:\nExit code: 2", "ok"),
        ("exec command rejected by user", "rejected"),
    ],
)
def test_a_commands_outcome_is_read_from_its_heading(read, text, outcome):
    [turn] = read(header(), call("shell_command", command="make"), output(text)).turns
    assert turn.call.outcome == outcome


def test_only_a_patch_that_applied_makes_files(read):
    patch = item(
        "custom_tool_call", name="apply_patch", call_id="k", input="*** Update File: a.py\n"
    )
    failed, applied = read(
        header(),
        patch,
        output("apply_patch verification failed: no such lines"),
        completed("FileChange", id="f", status="completed", changes={"/shop/b.py": {}}),
    ).turns
    assert (failed.text, failed.call.outcome, failed.call.artefacts) == ("a.py", "failed", ())
    assert applied.call.artefacts == (Artefact("file", "b.py"),)


def test_questions_answers_and_reports_are_kept_and_recalled_text_is_not(read):
    recalled = {"content": [{"text": "error: port 8443"}], "isError": True}
    batch = read(
        header(),
        call("request_user_input", questions=[{"question": "Which?"}]),
        output(json.dumps({"answers": {"which": {"answers": ["B"]}}})),
        event("collab_waiting_end", statuses={"t2": {"completed": "Found it."}}),
        completed("McpToolCall", server="backstory", tool="memory_recall", result=recalled),
    )
    assert [turn.text for turn in batch.turns[:3]] == ["Which?", "B", "Found it."]
    assert batch.turns[3].call.action == "memory"
    assert "8443" not in repr(batch)


def test_the_origin_is_the_first_headers_without_credentials(read):
    git = {"branch": "main", "repository_url": "https://ana:" + "pw@example.com/shop.git"}
    origin = read(
        header(git=git, forked_from_id="c0"),
        header(id="c0"),
        event("thread_name_updated", thread_name="Fix rounding"),
    ).origin
    assert (origin.session_id, origin.lineage, origin.title) == ("c1", "c0", "Fix rounding")
    assert (origin.branch, origin.remote) == ("main", "https://example.com/shop.git")


def test_a_forked_subagent_yields_nothing(read):
    assert read(header(source={"subagent": {}}), event("user_message", message="Fix it")) is None


def test_the_oldest_files_have_bare_items(read):
    context = "<environment_context><cwd>/shop</cwd></environment_context>"
    batch = read(
        {"id": "c1", "timestamp": "2025-09-02T09:14:05Z", "instructions": None},
        {"record_type": "state"},
        *({"type": "message", "role": "user", "content": [{"text": t}]} for t in (context, "Why?")),
    )
    assert [turn.text for turn in batch.turns] == ["Why?"]
    assert (batch.origin.folder, batch.skipped) == ("/shop", 0)


@pytest.mark.parametrize(
    ("fields", "automated"),
    [
        ({"source": "cli"}, False),
        ({"source": "exec"}, True),
        ({"thread_source": "automation"}, True),
    ],
)
def test_a_headless_or_scheduled_run_is_automated(read, fields, automated):
    assert read(header(**fields), event("user_message", message="Go")).origin.automated is automated


def test_a_subagents_edits_and_report_are_kept_with_its_parent(tmp_path):
    child = [
        header(id="c3", source={"subagent": {}}, forked_from_id="c1"),
        event("patch_apply_end", call_id="copied", changes={"/shop/old.py": {}}),
        event("task_started", turn_id="c4"),
        event("patch_apply_end", call_id="own", changes={"/shop/a.py": {}}),
    ]
    write(tmp_path / "sessions/2026/03/02/rollout-c3.jsonl", json_lines(child))
    report = item("agent_message", author="/root/a", content="Sender: a\nPayload:\nFixed.")
    lines = [header(), event("sub_agent_activity", agent_thread_id="c3"), report, report]
    path = write(tmp_path / "sessions/2026/03/01/rollout-c1.jsonl", json_lines(lines))
    [batch] = read_transcript(path)
    assert [(t.via, t.text) for t in batch.turns] == [("subagent", "a.py"), ("subagent", "Fixed.")]


def test_a_session_takes_its_latest_name_from_the_index(tmp_path):
    names = [("c1", "First"), ("c1", "Rounding"), ("c2", "Other")]
    index = json_lines({"id": id, "thread_name": name} for id, name in names)
    write(tmp_path / "session_index.jsonl", index)
    path = write(tmp_path / "sessions/2026/03/01/rollout-c1.jsonl", json_lines([header()]))
    assert next(read_transcript(path)).origin.title == "Rounding"


def test_import_says_what_it_left_out(tmp_path):
    for number in range(3):
        lines = [header(id=f"c{number}", source={"subagent": {}} if number else "cli")]
        write(tmp_path / f"old/rollout-{number}.jsonl", json_lines(lines))
    packed = write(tmp_path / "old/rollout-3.jsonl.zst", b"\x28\xb5\x2f\xfd")
    printed = run("import", tmp_path / "old").stdout
    assert "Left out 2 sessions of subagents" in printed
    assert "Left out 1 session: nothing was said" in printed
    assert "cut short" in ask("import", tmp_path / "old")["unreadable"][str(packed)]


def test_a_compressed_rollout_is_read_with_its_subagents(tmp_path):
    zstd = import_module("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    child = [
        header(id="c3", source={"subagent": {}}),
        event("patch_apply_end", call_id="own", changes={"/shop/a.py": {}}),
    ]
    lines = [
        header(),
        event("user_message", message="Round half-even."),
        event("collab_waiting_end", statuses={"c3": {"completed": "Fixed."}}),
    ]
    for name, entries in (("c1", lines), ("c3", child)):
        packed = zstd.compress(json_lines(entries).encode())
        write(tmp_path / f"old/rollout-{name}.jsonl.zst", packed)
    assert ask("import", tmp_path / "old")["subagent_sessions"] == 1
    assert archived("c1") == ["Round half-even.", "a.py", "Fixed."]
    assert ask("import", write(tmp_path / "rollout-c1.jsonl", json_lines(lines)))["turns"] == 0


def test_a_delegated_prompt_that_was_archived_as_the_persons_is_not_added_again(tmp_path):
    prompt = "<codex_delegation>\n<input>Audit the rounding.</input>\n</codex_delegation>"
    as_before = {"session": "0199c0de-0001-7000", "role": "user", "content": prompt}
    run("import", write(tmp_path / "before.jsonl", json_lines([as_before])))
    lines = [header(id=as_before["session"]), event("user_message", message=prompt)]
    assert ask("import", write(tmp_path / "rollout.jsonl", json_lines(lines)))["turns"] == 0
