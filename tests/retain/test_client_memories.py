"""The clients' own memories come in once, follow their files, and reach the other clients."""

import json
import os
import re
import time
from pathlib import Path

import pytest
from support import (
    Session,
    ask,
    brief,
    capture,
    configure,
    context,
    edit,
    hook,
    make_repo,
    recall,
    records,
    run,
    traces,
    write,
)

TOPIC = """---
name: Real database
description: Integration tests use a real database
metadata:
  type: feedback
  originSessionId: origin-1
---
Integration tests must run on the quillwort database, without mocks.
"""
INDEX = """# Memory

- [Real database](database.md) - no mocks

## Deploys
- Staging deploys need the zinnia tunnel,
  which closes at night.

Never do these:
- force a push

```sh
# not a heading

make ship
```
"""
GROUP = """# Task Group: Invoice rounding

scope: Rounding work
applies_to: cwd={named}; reuse_rule=this checkout

## Task 1: Fix the totals, success

### rollout_summary_files

- rollout_summaries/a.md (cwd={folder}, rollout_path=/x.jsonl, thread_id=thread-1, totals)

### keywords

- rounding, totals

## Reusable knowledge

- {text} [Task 1]

"""
SUMMARY = "## User Profile\n\nA developer.\n\n## User preferences\n\n- Keep answers laconic.\n"


def claude(folder, name, text):
    dashed = re.sub(r"[^a-zA-Z0-9]", "-", str(folder))
    return write(Path.home() / ".claude/projects" / dashed / "memory" / name, text)


def codex(*groups):
    write(Path.home() / ".codex/memories/memory_summary.md", SUMMARY)
    text = "".join(GROUP.format(named=folder, folder=folder, text=said) for folder, said in groups)
    return write(Path.home() / ".codex/memories/MEMORY.md", text)


def gemini(folder, text):
    write(Path.home() / ".gemini/tmp/shop/.project_root", str(folder))
    return write(Path.home() / ".gemini/tmp/shop/memory/MEMORY.md", text)


def notes(root=None):
    """Each note's project and words."""
    texts = {path: path.read_text("utf-8") for path in records("note", root)}
    return sorted((p.parts[-3], text.split("\n---\n")[1].strip()) for p, text in texts.items())


def age(path):
    os.utime(path, (time.time() - 3600,) * 2)
    return path


@pytest.fixture
def all_three(repo):
    files = [claude(repo, "database.md", TOPIC), codex((repo, "Invoices round half-even."))]
    return [*files, gemini(repo, "- The larkspur queue is read twice.\n")]


@pytest.mark.parametrize("command", [["import"], ["setup", "--yes"]])
def test_each_goes_to_its_project_once_and_no_file_changes(repo, all_three, command):
    own = "Be brief.\n\n## Gemini Added Memories\n- The user's shell is fish.\n"
    all_three += [claude(repo, "MEMORY.md", INDEX), write(Path.home() / ".gemini/GEMINI.md", own)]
    before = [(path.read_bytes(), path.stat().st_mtime_ns) for path in all_three]
    assert "Imported 7 of the clients' own memories." in run(*command).stdout
    assert ask("import")["memories"] == 0
    assert notes() == [
        ("global", "Keep answers laconic."),
        ("global", "The user's shell is fish."),
        ("shop", "Integration tests must run on the quillwort database, without mocks."),
        ("shop", "Invoices round half-even."),
        ("shop", INDEX[INDEX.index("Never") :].strip()),
        ("shop", "Staging deploys need the zinnia tunnel,\n  which closes at night."),
        ("shop", "The larkspur queue is read twice."),
    ]
    assert before == [(path.read_bytes(), path.stat().st_mtime_ns) for path in all_three]


@pytest.mark.real_worker
def test_they_are_left_alone_until_asked_for(repo, all_three):
    run("setup", "--yes", "--no-import")
    Session(repo).turn("Fix the totals", "Done.").imported().hook()
    assert notes() == []


def test_a_client_is_given_the_others_memories_as_an_agents_words(repo, all_three):
    run("import")
    words = {"claude-code": "quillwort", "codex": "half-even", "gemini": "larkspur"}
    for client in (*words, "opencode"):
        told = brief(repo, client=client, session_id=client)
        assert {name for name in words if words[name] in told} == set(words) - {client}
        assert "How the user wants" not in told
        assert "(you," not in told
    assert "mocks.\" (claude-code's memory, " in told
    assert ask("share", cwd=repo)["proposed"] == []


def test_a_prompt_calls_up_only_another_clients_memory(repo, all_three):
    run("import")
    prompt = {"prompt": "Do integration tests use mocks or the quillwort database?", "cwd": repo}
    assert "must run on" in hook("UserPromptSubmit", client="codex", **prompt)
    assert hook("UserPromptSubmit", session_id="s2", **prompt) == ""


def test_many_memories_crowd_out_none_of_the_persons_notes(repo):
    capture("Releases are cut on Tuesdays.", cwd=repo)
    claude(repo, "MEMORY.md", "".join(f"- Module {n} {'is odd, ' * 20}\n" for n in range(150)))
    run("import")
    told = context(cwd=repo)
    assert "Tuesdays" in told
    assert 0 < told.count("Module") < 8


@pytest.mark.real_worker
def test_later_edits_are_followed_with_no_command(repo, all_three):
    topic, group, index = all_three
    run("import")
    [before] = recall("quillwort", cwd=repo)
    edit(topic, "quillwort", "foxglove")
    edit(group, "half-even", "half-up")
    index.unlink()
    claude(repo, "new.md", "The yarrow job is flaky.")
    Session(repo).turn("Fix the totals", "Done.").hook()
    told = brief(repo, client="opencode")
    assert all(word in told for word in ("foxglove", "half-up", "yarrow"))
    assert not any(word in told for word in ("quillwort", "half-even", "larkspur"))
    assert recall("foxglove", cwd=repo)[0]["id"] == before["id"]


@pytest.mark.on_postgres
def test_import_follows_them_too(repo, all_three):
    run("import")
    edit(all_three[0], "quillwort", "foxglove")
    all_three[2].unlink()
    assert ask("import")["memories"] == 1
    assert [hit["client"] for hit in recall("foxglove", cwd=repo)] == ["claude-code"]
    assert recall("quillwort", cwd=repo) == recall("larkspur", cwd=repo) == []


def test_one_that_the_person_edits_is_theirs_to_keep(repo):
    topic = claude(repo, "database.md", TOPIC)
    run("import")
    edit(records("note")[0], "without mocks", "on Fridays")
    edit(topic, "quillwort", "foxglove")
    run("import")
    topic.unlink()
    run("import")
    assert "quillwort database, on Fridays" in brief(repo)


@pytest.mark.parametrize("what", ["id", "text", "project"])
def test_what_is_forgotten_stays_out_though_its_file_changes(repo, what):
    files = [claude(repo, "database.md", TOPIC), gemini(repo, "- A quillwort fact.\n")]
    run("import")
    ids = [hit["id"] for hit in recall("quillwort", cwd=repo)]
    chosen = {"id": ids, "text": ["--matching=quillwort"], "project": ["--project=shop"]}
    for each in chosen[what]:
        run("forget", each, "--yes", cwd=repo)
    for path in files:
        write(path, path.read_text("utf-8") + "- The yarrow job is flaky.\n")
    run("import")
    assert traces("quillwort") == []
    assert ("shop", "The yarrow job is flaky.") in notes()


def test_none_comes_from_a_forgotten_session(repo):
    Session(repo, "origin-1").turn("Fix the totals", "Done.").imported()
    run("forget", "origin-1", "--yes", cwd=repo)
    claude(repo, "database.md", TOPIC)
    run("import")
    assert notes() == []


def test_what_was_written_in_a_pause_stays_out(repo):
    topic = age(claude(repo, "database.md", TOPIC))
    index = age(gemini(repo, "- An old fact.\n"))
    run("import")
    run("pause")
    time.sleep(0.02)  # a file's clock is coarse
    for path in (topic, index):
        write(path, path.read_text("utf-8") + "- The larkspur merger is on.\n")
    run("resume")
    time.sleep(0.02)
    for path in (topic, index):
        write(path, path.read_text("utf-8") + "- The yarrow job is flaky.\n")
    codex()  # its preferences do not say which sessions they come from
    run("import")
    assert traces("larkspur") == traces("laconic") == []
    assert sum("yarrow" in text for _, text in notes()) == 2


def test_exclusions_banks_and_redaction_hold(repo, tmp_path, home):
    secret, work = make_repo(tmp_path / "secret"), make_repo(tmp_path / "work")
    configure('exclude = ["secret"]\nredact = ["ACME-[0-9]+"]\n[banks]\nwork = "office"\n')
    claude(secret, "plan.md", "The larkspur merger is on.")
    claude(repo, "db.md", "---\ndescription: ACME-4711\n---\nUse DB_PASSWORD=x7!kQ2#pLm9z there.")
    path = codex((secret, "Larkspur closes in May."), (work, "The yarrow job is flaky."))
    mixed = GROUP.format(named=repo, folder=secret, text="Larkspur is costly.")
    write(path, path.read_text("utf-8") + mixed)
    run("import")
    assert notes() == [("shop", "Use DB_PASSWORD=[redacted] there.")]
    assert notes(home / "banks/office") == [("work", "The yarrow job is flaky.")]
    assert [traces(word) for word in ("larkspur", "laconic", "ACME-4711", "kQ2")] == [[]] * 4


def test_a_file_that_cannot_be_read_or_placed_is_named_and_loses_nothing(repo):
    topic = claude(repo, "database.md", TOPIC)
    run("import")
    write(topic, b"caf\xe9 \xff")
    lost = claude("/gone/for/good", "a.md", "Whose is this?")
    said = run("import").stderr
    assert f"{topic} were not read: line 1 is not UTF-8" in said
    assert f"{lost} were not read: the folder" in said
    assert len(notes()) == 1


def test_folders_with_the_same_dashed_name_and_a_moved_memory_folder(tmp_path):
    one, other = make_repo(tmp_path / "a-b"), make_repo(tmp_path / "a" / "b")
    memory = claude(one, "x.md", "Of the second.")
    assert "cannot be told" in run("import").stderr
    write(memory.parents[1] / "s1.jsonl", Session(other).line("user", "Fix the totals"))
    write(Path.home() / ".claude.json", json.dumps({"projects": {str(one): {}}}))
    write(one / ".claude/settings.local.json", '{"autoMemoryDirectory": "~/moved"}')
    write(Path.home() / "moved/y.md", "Of the first.")
    run("import")
    assert notes() == [("a-b", "Of the first."), ("b", "Of the second.")]
