import json
from pathlib import Path

from support import Session, ask, finish, gist, hook, json_lines, records, run, spawn_hook, write

from backstory.clients.transcript import read_transcript

PROMPT, ANSWER = "Why is the invoice a cent off?", "The cause was float rounding in total()."


def event(kind, **data):
    return {"type": kind, "data": data, "timestamp": "2026-05-04T15:00:00Z"}


def call(name, arguments, output="", **more):
    ended = {"success": True, "result": {"content": output}} | more
    agent = {key: more[key] for key in more.keys() & {"parentToolCallId"}}
    return [
        event("tool.execution_start", toolCallId=name, toolName=name, arguments=arguments, **agent),
        event("tool.execution_complete", toolCallId=name, **ended),
    ]


def log(folder, *events, path=".copilot/session-state/c1/events.jsonl"):
    place = {"context": {"cwd": str(folder), "branch": "fix"}} if folder else {}
    opening = [
        event("session.start", sessionId="c1", **place),
        event("user.message", content=PROMPT),
    ]
    ending = event("assistant.message", content=ANSWER)
    return write(Path.home() / path, json_lines([*opening, *events, ending]))


def read(path):
    [batch] = read_transcript(path)
    assert not batch.skipped
    return batch


def test_only_what_the_person_said_is_theirs(repo):
    batch = read(
        log(
            repo,
            event("user.message", content="A skill's text", source="skill-plans"),
            event("user.message", content="Count the words", parentToolCallId="task"),
            event("assistant.message", content="Counting.", parentToolCallId="task"),
            event("session.newly_invented", content="x"),
            *call(
                "ask_user", {"question": "Round?", "choices": ["Up", "Even"]}, "User selected: Even"
            ),
            event("abort", reason="user_initiated"),
        )
    )
    assert [(turn.role, turn.via, turn.text) for turn in batch.turns] == [
        ("user", None, PROMPT),
        ("assistant", None, "Round? (Up / Even)"),
        ("user", "answer", "Even"),
        ("user", "interruption", ""),
        ("assistant", None, ANSWER),
    ]
    origin = batch.origin
    assert (origin.client, origin.session_id, origin.branch) == ("copilot", "c1", "fix")


def test_a_command_ends_as_its_status_says_and_edits_name_their_files(repo):
    both = {"replacements": [{"filePath": str(repo / name)} for name in ("a.py", "b.py")]}
    path = log(
        repo,
        *call(
            "bash", {"command": "make"}, "error: no rule\n<shellId: 0 completed with exit code 2>"
        ),
        *call("bash", {"command": "ls"}, "error.log\n<exited with exit code 0>"),
        *call("bash", {"command": "rm x"}, success=False, error={"code": "rejected"}),
        *call("create", {"path": str(repo / "new.py")}, parentToolCallId="task"),
        *call("multi_replace_string_in_file", both),
        *call("backstory-memory_recall", {"query": "cents"}, "An old memory"),
        *call("report_intent", {"intent": "Exploring"}),
    )
    calls = [
        (t.text, t.call.action, t.call.outcome, t.call.error) for t in read(path).turns if t.call
    ]
    assert calls == [
        ("make", "run", "failed", "error: no rule"),
        ("ls", "run", "ok", ""),
        ("rm x", "run", "rejected", ""),
        ("new.py", "edit", "ok", ""),
        ("a.py\nb.py", "edit", "ok", ""),
        ("cents", "memory", "ok", ""),
    ]


def test_a_run_with_no_person_is_automated(repo):
    system = event(
        "system.message", content="You are a CLI. You are running in non-interactive mode"
    )
    assert read(log(repo, system)).origin.automated
    assert not read(log(repo)).origin.automated


def test_setup_finds_vs_codes_sessions_and_their_project(repo, monkeypatch):
    monkeypatch.setenv("PATH", "")
    storage = ".config/Code/User/workspaceStorage/4f2"
    write(Path.home() / storage / "workspace.json", json.dumps({"folder": repo.as_uri()}))
    log(None, path=f"{storage}/GitHub.copilot-chat/transcripts/c1.jsonl")
    assert "into shop" in run("setup", "--yes").stdout
    assert PROMPT in gist()
    hooks = json.loads((Path.home() / ".copilot/hooks/backstory.json").read_text())["hooks"]
    assert hooks["Stop"][0]["type"] == "command"
    run("uninstall", "--yes")
    assert not (Path.home() / ".copilot").exists()


def test_a_chat_that_vs_code_saved_is_read_whole_or_as_changes(tmp_path):
    edit = {"name": "create_file", "arguments": json.dumps({"filePath": "total.py"})}
    result = {"metadata": {"toolCallRounds": [{"toolCalls": [edit]}, {"response": ANSWER}]}}
    request, chat = {"message": {"text": PROMPT}}, {"responderUsername": "", "sessionId": "v1"}
    changes = [
        {"kind": 0, "v": chat | {"requests": []}},
        {"kind": 1, "k": ["inputState", "inputText"], "v": "never sent"},
        {"kind": 2, "k": ["requests"], "v": [request]},
        {"kind": 1, "k": ["requests", 0, "result"], "v": result},
    ]
    whole = json.dumps(chat | {"requests": [request | {"result": result}]}, indent=1)
    for path in (
        write(tmp_path / "a.json", whole),
        write(tmp_path / "b.jsonl", json_lines(changes)),
    ):
        assert [turn.text for turn in read(path).turns] == [PROMPT, "total.py", ANSWER]


def test_its_hooks_capture_a_session_and_brief_the_next(repo):
    path = log(repo)
    hook("Stop", client="copilot", session_id="c1", cwd=repo, transcript_path=path)
    hook("SessionEnd", client="copilot", session_id="c1", cwd=repo)
    reply = json.loads(hook("SessionStart", client="copilot", session_id="c2", cwd=repo))
    assert PROMPT in reply["additionalContext"]  # for the CLI, and the other for VS Code
    assert reply["hookSpecificOutput"]["additionalContext"] == reply["additionalContext"]


def test_a_subagent_is_told_the_rules_and_is_no_session(repo):
    Session(repo).turn("Always run the linter before you commit.", "I will.").imported()
    run("distill", cwd=repo)
    subagent = {"cwd": str(repo), "agent_id": "a1", "parent_agent_id": "c1"}
    reply, _ = finish(spawn_hook("copilot"), json.dumps(subagent | {"sessionId": "c1"}).encode())
    assert "Always run the linter" in json.loads(reply)["additionalContext"]
    hook("Stop", client="copilot", session_id="a1", transcript_path=log(repo), **subagent)
    assert ask("status")["sessions"] == 1


def test_claude_codes_hooks_do_nothing_in_vs_codes_sessions(repo):
    path = log(repo, path="GitHub.copilot-chat/transcripts/c1.jsonl")
    hook("Stop", session_id="c1", cwd=repo, transcript_path=path)
    assert not records()


def test_a_failed_command_is_told_what_worked_before(repo):
    error = "ERROR: multiple heads present in revision graph"
    session = Session(repo)
    session.user("Migrate the schema")
    session.call("Bash", {"command": "alembic upgrade head"}, error, failed=True)
    session.call("Bash", {"command": "alembic merge heads"})
    session.call("Bash", {"command": "alembic upgrade head"})
    session.turn("Thanks", "It is migrated.").imported()
    run("distill", cwd=repo)

    def after(status):
        result = {"text_result_for_llm": f"{error}\n<shellId: 0 completed with exit code {status}>"}
        tool = {"tool_name": "Bash", "tool_input": {"command": "./deploy"}, "tool_result": result}
        return hook("PostToolUse", client="copilot", session_id="c2", cwd=repo, **tool)

    assert not after(0)
    assert "alembic merge heads" in json.loads(after(1))["additionalContext"]
