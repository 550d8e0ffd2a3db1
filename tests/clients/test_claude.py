import json
import uuid

import pytest

from backstory.clients.transcript import read_transcript
from backstory.core.sessions import Artefact

REFUSAL = "The user doesn't want to proceed with this tool use. The tool use was rejected."
TOKEN = "gh" + "p_" + "aB3" * 12


def user(content, **fields):
    return {
        "type": "user",
        "sessionId": "s1",
        "cwd": "/shop",
        "message": {"content": content},
    } | fields


def assistant(content, **fields):
    return user(content, type="assistant", **fields)


def call(name, arguments, output="", *, failed=False, **fields):
    result = {"type": "tool_result", "tool_use_id": "t", "content": output, "is_error": failed}
    use = {"type": "tool_use", "id": "t", "name": name, "input": arguments}
    return [assistant([use], **fields), user([result], **fields)]


def queue(operation, content=None):
    return {"type": "queue-operation", "operation": operation, "content": content}


def attached(prompt):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt}}


def said(batch):
    return [(turn.role, turn.via, turn.text) for turn in batch.turns]


@pytest.fixture
def read(tmp_path):
    def read(*lines, name="s1"):
        path = tmp_path / f"{name}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(line) + "\n" for line in lines), encoding="utf-8")
        return next(read_transcript(path), None)

    return read


@pytest.mark.parametrize(
    "line",
    [
        user("Follow this skill.", isMeta=True),
        user("Earlier, we fixed the rounding.", isCompactSummary=True),
        user("This session is being continued from a previous conversation that ran out."),
        user("<system-reminder>Use the task list.</system-reminder>"),
        user("<local-command-stdout>Bye</local-command-stdout>"),
        user("<task-notification><status>completed</status></task-notification>\nRead the file."),
        user("Check the build again.", promptSource="system"),
        user("Follow this skill.", sourceToolUseID="t"),
        user("Unknown skill: deploy"),
        user("PostToolUse:Edit hook feedback:\nRun the formatter."),
        user('<teammate-message teammate_id="a">{"type": "idle"}</teammate-message>'),
        user("<backstory-rules>\nUse tabs.\n</backstory-rules>"),
        user([{"type": "tool_result", "content": [{"type": "tool_reference"}]}, "Tool loaded."]),
        user("A peer says hello.", origin={"kind": "peer"}),
        user("<command-name>/compact</command-name><command-args>be brief</command-args>"),
        user('<backstory project="shop">\nStaging is on 8443.\n</backstory>'),
        user("<backstory>\nStaging is on 8443, and the rest was cut"),
        assistant([{"type": "thinking", "thinking": "Hmm."}]),
        assistant("API Error: 529", isApiErrorMessage=True),
        {"type": "system", "subtype": "turn_duration"},
    ],
)
def test_what_the_client_wrote_is_no_turn_and_no_damage(read, line):
    batch = read(user("Hello"), line)
    assert (said(batch), batch.skipped) == ([("user", None, "Hello")], 0)


@pytest.mark.parametrize(
    ("content", "via", "text"),
    [
        ("<ide_opened_file>a.py</ide_opened_file>Fix it.", None, "Fix it."),
        ("Why is <system-reminder> in the log?", None, "Why is <system-reminder> in the log?"),
        ("<system_instruction>\nStay in the workspace.\n</system_instruction>\nGo", None, "Go"),
        (
            f"See ![a](data:image/png;base64,{'aB3/' * 99}).",
            None,
            "See ![a](data:image/png;base64,…).",
        ),
        (
            '<scheduled-task name="a">\nCheck the queue.\n</scheduled-task>',
            "command",
            "Check the queue.",
        ),
        ("/etc/hosts is wrong", None, "/etc/hosts is wrong"),
        ("[Request interrupted by user]", "interruption", ""),
        (
            "<command-name>/review</command-name><command-args>158</command-args>",
            "command",
            "/review 158",
        ),
        (
            "Implement the following plan:\n# Retry\n\nIf you need specific details from before"
            " exiting plan mode, read the transcript.",
            "plan",
            "Implement the following plan:\n# Retry",
        ),
    ],
)
def test_a_prompt_is_kept_as_it_was_typed(read, content, via, text):
    assert said(read(user(content))) == [("user", via, text)]


@pytest.mark.parametrize(
    "lines",
    [
        [queue("enqueue", "Use tabs"), queue("remove")],
        [queue("enqueue", "Use tabs"), queue("dequeue"), user("Use tabs")],
        [queue("enqueue", "Use tabs"), queue("remove", "Use tabs"), attached("Use tabs")],
        [queue("enqueue", "Use tabs"), attached("Use tabs"), queue("remove")],
        [queue("enqueue", "Use ta"), queue("popAll", "Use ta"), user("Use tabs")],
        [queue("enqueue", "Use tabs"), user("Use tabs"), queue("remove")],
        [attached([{"type": "text", "text": "Use tabs"}])],
    ],
)
def test_words_typed_in_mid_turn_are_kept_once(read, lines):
    assert [turn.text for turn in read(user("Go"), *lines).turns] == ["Go", "Use tabs"]


def test_a_background_task_in_the_queue_is_not_the_persons(read):
    task = '{"task_id":"b1","description":"make check","task_type":"local_bash"}'
    lines = [queue("enqueue", task), queue("enqueue", "Use tabs"), queue("remove"), queue("remove")]
    assert [turn.text for turn in read(user("Go"), *lines).turns] == ["Go", "Use tabs"]


def test_a_refusal_keeps_its_reason_and_makes_nothing(read):
    output = f"{REFUSAL} To tell you how to proceed, the user said:\nKeep the old name."
    edit, reason = read(*call("Edit", {"file_path": "/shop/a.py"}, output, failed=True)).turns
    assert (edit.call.outcome, edit.call.artefacts) == ("rejected", ())
    assert (reason.role, reason.via, reason.text) == ("user", "rejection", "Keep the old name.")


def test_a_hooks_refusal_of_a_prompt_is_not_the_persons(read):
    turns = read(user("Go"), user("Operation stopped by hook: Another session is active.")).turns
    assert [turn.text for turn in turns] == ["Go"]


def test_a_reason_that_the_client_wrote_is_not_the_persons(read):
    output = f"{REFUSAL} the user said:\nThe user wants to clarify these questions."
    turns = read(*call("Edit", {"file_path": "/shop/a.py"}, output, failed=True)).turns
    assert [turn.role for turn in turns] == ["tool"]


def test_questions_answers_and_plans_are_kept_and_to_do_lists_are_not(read):
    asked = {"questions": [{"question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}]}
    batch = read(
        *call("AskUserQuestion", asked, toolUseResult={"answers": {"Which?": "B"}}),
        *call("TodoWrite", {"todos": []}),
        call("ExitPlanMode", {"plan": "# Use B"})[0],
    )
    assert said(batch) == [
        ("assistant", None, "Which? (A / B)"),
        ("user", "answer", "B"),
        ("assistant", "plan", "# Use B"),
    ]


@pytest.mark.parametrize(
    ("folder", "path", "name"),
    [
        ("/shop", "/shop/src/a.py", "src/a.py"),
        ("/shop", "/shop-old/a.py", "/shop-old/a.py"),
        ("D:\\shop", "d:\\shop\\src\\a.py", "src/a.py"),
    ],
)
def test_an_edited_file_is_named_from_the_sessions_folder(read, folder, path, name):
    [turn] = read(*call("Write", {"file_path": path}, cwd=folder)).turns
    assert turn.call.artefacts == (Artefact("file", name),)


@pytest.mark.parametrize(
    ("command", "output", "failed", "made"),
    [
        ("git switch -c fix/a", "", False, [("branch", "fix/a")]),
        ("git checkout -b a", "fatal: a branch named 'a' already exists", True, []),
        ("git checkout a", "Switched to a new branch 'a'", False, []),
        ("git branch a main && ls", "", False, [("branch", "a")]),
        ("git commit -m 'The git branch could be left behind'", "", False, []),
        ("git branch -d a", "Deleted branch a", False, []),
        (
            "git commit -m Fix && git push",
            "[a 1234abc] Fix\nfatal: no",
            True,
            [("commit", "1234abc", "Fix")],
        ),
        (
            "git commit -qm Fix && git log --oneline",
            "1234abc Fix",
            False,
            [("commit", "1234abc", "Fix")],
        ),
        ("cat notes", "[a 1234abc] Fix", False, []),
        ("cd /tmp && git init && git commit -m Try", "[a 1234abc] Try", False, []),
        ("git push", "To host:shop\n   1234abc..5678def  a -> a", False, [("push", "a")]),
        ("git push", "To host:shop\n ! [rejected]  a -> a (fetch first)", True, []),
        ("git pull && git push", "From host\n   1234abc..5678def  a -> origin/a", False, []),
        (
            "gh pr create",
            "https://host/a/b/pull/7",
            False,
            [("pr", "7", "https://host/a/b/pull/7")],
        ),
        ("gh pr create", "a pull request already exists:\nhttps://host/a/b/pull/7", True, []),
        ("gh pr view", "https://host/a/b/pull/7", False, []),
    ],
)
def test_a_command_makes_only_what_its_output_proves(read, command, output, failed, made):
    [turn] = read(*call("Bash", {"command": command}, output, failed=failed)).turns
    assert turn.text == command
    assert turn.call.artefacts == tuple(Artefact(*fields) for fields in made)


def test_a_command_that_the_person_ran_is_a_call(read):
    [turn] = read(
        user("<bash-input>git commit -m Fix</bash-input>"),
        user("<bash-stdout>[a 1234abc] Fix</bash-stdout><bash-stderr></bash-stderr>"),
    ).turns
    assert turn.call.artefacts == (Artefact("commit", "1234abc", "Fix"),)


def test_a_linked_pull_request_is_kept_once(read):
    link = {"type": "pr-link", "prUrl": "https://host/a/b/pull/7"}
    _, turn = read(user("Go"), link, link).turns
    assert turn.call.artefacts == (Artefact("pr", "7", link["prUrl"]),)


@pytest.mark.parametrize(
    ("command", "output", "outcome"),
    [
        ("uv run pytest | tail", "==== 2 failed, 5 passed ====", "failed"),
        ("cd api && go test ./... 2>&1 | tail", "--- FAIL: TestRound", "failed"),
        ("pytest | tail", "==== 5 passed, 0 failed ====", "ok"),
        ("bun test | tail", "error: Item 3 failed\n 12 pass\n 0 fail", "ok"),
        ("grep pytest old.log | tail", "FAILED test_round", "ok"),
    ],
)
def test_a_check_that_failed_behind_a_pipe_has_failed(read, command, output, outcome):
    assert read(*call("Bash", {"command": command}, output)).turns[0].call.outcome == outcome


def test_an_excerpt_picks_the_telling_lines_and_splits_no_secret(read):
    output = "Exit code 1\n" + "compiling\n" * 50 + f"error: {'bad ' * 70}{TOKEN}\ndone"
    error = read(*call("Bash", {"command": "make"}, output, failed=True)).turns[0].call.error
    assert error.startswith("error: bad")
    assert TOKEN[:6] not in error


def test_a_cursor_holds_no_secret(read):
    waiting = call("Bash", {"command": f"deploy {TOKEN}"})[0]
    state = read(waiting, queue("enqueue", f"use {TOKEN}")).cursor.state
    assert "deploy" in state
    assert TOKEN not in state


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("mcp__backstory__memory_recall", {"query": "port"}),
        ("Bash", {"command": "cd api && uvx backstory recall port"}),
        ("Bash", {"command": '"/my tools/backstory" recall port'}),
    ],
)
def test_what_our_own_tools_return_is_never_kept(read, name, arguments):
    [turn] = read(*call(name, arguments, "error: staging is on 8443", failed=True)).turns
    assert (turn.call.action, turn.call.error) == ("memory", "")


def test_a_folder_with_our_name_is_not_our_command(read):
    [turn] = read(*call("Bash", {"command": "cd backstory && ls src/backstory"})).turns
    assert turn.call.action == "run"


@pytest.mark.parametrize("nested", [True, False])
def test_a_subagents_edits_and_report_are_kept_once(read, nested):
    work = [
        user("Fix a.py", isSidechain=True),
        *call("Read", {"file_path": "/shop/a.py"}, isSidechain=True),
        *call("Edit", {"file_path": "/shop/a.py"}, isSidechain=True),
    ]
    assert read(*work, name="s1/subagents/agent-a1") is None
    output = "Fixed.\nagentId: a1 (for resuming)"
    start, end = call("Task", {"description": "Fix"}, output, toolUseResult={"agentId": "a1"})
    start["message"]["content"][0]["id"] = end["message"]["content"][0]["tool_use_id"] = "task"
    progress = [{"type": "progress", "data": {"agentId": "a1", "message": line}} for line in work]
    notice = user("<task-notification><task-id>a1</task-id><result>Fixed.</result>")

    batch = read(start, *(progress if nested else []), end, notice)

    assert [turn for turn in said(batch) if turn[1]] == [
        ("tool", "subagent", "a.py"),
        ("assistant", "subagent", "Fixed."),
    ]


def test_the_origin_has_the_first_folder_and_the_latest_branch(read):
    first = str(uuid.UUID(int=1))
    origin = read(
        user("Go", uuid=first, gitBranch="main"),
        assistant("Done", uuid="a1", gitBranch="fix", cwd="/shop/src"),
        {"type": "summary", "summary": "This session", "leafUuid": "a1"},
        {"type": "summary", "summary": "Another session", "leafUuid": "zz"},
    ).origin
    assert (origin.folder, origin.branch) == ("/shop", "fix")
    assert (origin.title, origin.lineage) == ("This session", first)


def test_a_made_up_uuid_joins_no_sessions(read):
    assert read(user("Go", uuid="u1")).origin.lineage is None


@pytest.mark.parametrize("copied", [0, 2500])
@pytest.mark.parametrize("name", ["s1", "a copy"])
def test_a_session_that_opens_under_anothers_id_keeps_its_own(read, name, copied):
    opening = [user("Go", sessionId="parent"), *[assistant("Old", sessionId="parent")] * copied]
    assert read(*opening, assistant("Done"), name=name).origin.session_id == "s1"


@pytest.mark.parametrize(
    "block",
    [
        "<harbour_setup>\nKeep to the workspace that was made for you.\n</harbour_setup>",
        "<instructions>\nYou are inside an app\n</instructions>",
        '<app-context v="2">branch: main</app-context>',
        '<context ref="file:///shop/a.md">\n# Notes\n</context>',
    ],
)
@pytest.mark.parametrize("layout", ["{}\n\nFix it.", "Fix it.\n{}"])
def test_a_hosts_block_is_kept_apart_from_the_prompt(read, block, layout):
    batch = read(user(layout.format(block)))
    assert said(batch) == [("user", None, "Fix it."), ("assistant", "context", block)]


@pytest.mark.parametrize(
    "text",
    [
        "<project>\n  <version>1</version>\n</project>\nWhy does this not build?",
        "<build_config>\n  <pre-commit-hook>lint</pre-commit-hook>\n</build_config>\nIs it valid?",
        "<div>\nWe ship to every country in Europe.\n</div>\nCentre this.",
        "<error_log>\nE042 at db.py:7\n</error_log>\nWhy?",
        "<error_message>\nTypeError: x is undefined\n</error_message>\nWhy?",
        "<task_brief>\nMove the totals to the new ledger.\n</task_brief>",
        "Shorten this:\n<system_prompt>\nYou are a helpful guide to the town.\n</system_prompt>",
        "Parse it.\n```xml\n<user_action>click</user_action>\n```",
    ],
)
def test_markup_that_the_person_pasted_is_theirs(read, text):
    assert said(read(user(text))) == [("user", None, text)]


@pytest.mark.parametrize("order", [(0, 1, 2), (0, 2, 1)])
def test_a_queued_notice_is_not_the_persons(read, order):
    notice = attached("The build has ended.")
    notice["attachment"]["commandMode"] = "task-notification"
    lines = [queue("enqueue", "The build has ended."), queue("remove"), notice]
    assert said(read(user("Go"), *(lines[n] for n in order))) == [("user", None, "Go")]


@pytest.mark.parametrize(
    ("folder", "notice"),
    [
        ("workflows/wf_1/", "<task-notification><task-id>w1</task-id><result>Done.</result>"),
        ("", '<teammate-message teammate_id="a">\nDone.\n</teammate-message>'),
    ],
)
def test_the_work_of_a_workflow_or_a_teammate_is_kept_as_theirs(read, folder, notice):
    edit = call("Edit", {"file_path": "/shop/a.py"}, isSidechain=True)
    read(*edit, name=f"s1/subagents/{folder}agent-a1")
    assert said(read(user("Go"), user(notice), user(notice)))[1:] == [
        ("tool", "subagent", "a.py"),
        ("assistant", "subagent", "Done."),
    ]


@pytest.mark.parametrize(
    ("entrypoint", "prompts", "automated"),
    [
        ("cli", ["Go"], False),
        ("sdk-cli", ["Go"], True),
        ("sdk-cli", ["Go", "Go"], True),
        ("sdk-ts", ["Go", "Now the docs"], False),
        ("claude-desktop", ["<scheduled-task>Go</scheduled-task>"], True),
    ],
)
def test_a_run_that_no_person_joined_is_automated(read, entrypoint, prompts, automated):
    lines = [user(prompt, entrypoint=entrypoint) for prompt in prompts]
    assert read(*lines).origin.automated is automated


def test_the_latest_recap_is_kept_redacted_and_bounded(read):
    summary = user(f"Summary:\nUsed {TOKEN}. {'More. ' * 2000}Next, tests.", isCompactSummary=True)
    recap = read(user("Go"), summary).origin.recap
    assert (recap[:4], recap[-12:]) == ("Used", "Next, tests.")
    assert TOKEN not in recap
    assert len(recap) <= 4000
    away = {
        "type": "system",
        "subtype": "away_summary",
        "content": "Done. (disable recaps in /config)",
    }
    assert read(user("Go"), summary, away).origin.recap == "Done."
