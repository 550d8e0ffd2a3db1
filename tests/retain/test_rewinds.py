"""Turns that the person went back on, and prompts that turn out to be another hook's."""

import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from support import (
    archived,
    ask,
    context,
    edit,
    gist,
    hook,
    json_lines,
    recall,
    recalled,
    records,
    run,
    write,
)

FIRST = ("Why does the export time out?", "The root cause is that it loads every row.")
UNDONE = ("Always cache it in Memcached.", "I chose Memcached because it is already deployed.")
KEPT = ("Page through the rows.", "I used a keyset cursor because offsets slow down.")


class Transcript:
    def __init__(self, folder):
        self.folder, self.lines, self.prompts, self.leaf = folder, self.header(folder), [], None
        self.path = Path.home() / "s1.jsonl"
        self.start = datetime.now(UTC) - timedelta(minutes=5)

    def turn(self, prompt, answer):
        self.prompts.append((self.leaf, f"m{len(self.lines)}"))
        for role, text in (("user", prompt), ("assistant", answer)):
            id, at = f"m{len(self.lines)}", self.start + timedelta(seconds=len(self.lines))
            self.lines.append(self.message(id, role, text) | {"timestamp": at.isoformat()})
            self.leaf = id
        return self

    def stop(self, **payload):
        write(self.path, json_lines(self.lines))
        hook("Stop", client=self.client, cwd=self.folder, transcript_path=self.path, **payload)
        return self


class Claude(Transcript):
    client = "claude-code"

    def header(self, _):
        return []

    def message(self, id, role, text):
        line = {"type": role, "uuid": id, "parentUuid": self.leaf, "sessionId": "s1"}
        return line | {"message": {"content": text}}

    def rewind(self):
        self.leaf = self.prompts.pop()[0]
        return self


class Codex(Transcript):
    client = "codex"

    def header(self, folder):
        return [{"type": "session_meta", "payload": {"id": "s1", "cwd": str(folder)}}]

    def message(self, _, role, text):
        kind = "user_message" if role == "user" else "agent_message"
        return {"type": "event_msg", "payload": {"type": kind, "message": text}}

    def rewind(self):
        rollback = {"type": "thread_rolled_back", "num_turns": 1}
        self.lines.append({"type": "event_msg", "payload": rollback})
        return self


class Gemini(Transcript):
    client = "gemini"

    def header(self, _):
        return [{"sessionId": "s1", "projectHash": "ab"}]

    def message(self, id, role, text):
        return {"id": id, "type": "user" if role == "user" else "gemini", "content": text}

    def rewind(self):
        self.lines.append({"$rewindTo": self.prompts.pop()[1]})
        return self


each_client = pytest.mark.parametrize("client", [Claude, Codex, Gemini])


@each_client
@pytest.mark.parametrize("archived_before", [False, True])
def test_a_rewound_turn_is_only_history(repo, client, archived_before):
    session = client(repo).turn(*FIRST).turn(*UNDONE)
    older = write(Path.home() / "older.jsonl", json_lines(session.lines))
    if archived_before:
        session.stop()
    session.rewind().turn(*KEPT).stop()
    run("import", older, shutil.copy(session.path, Path.home() / "copy.jsonl"))

    assert archived("s1") == [*FIRST, *UNDONE, *KEPT]
    assert "Memcached" not in gist() + context(cwd=repo)
    assert "keyset" in gist()
    assert not recall("Memcached", cwd=repo)
    hit = recall("Memcached", "--history", cwd=repo)[0]
    assert "rewound" in hit["remarks"][0]
    assert f"user (rewound): {UNDONE[0]}" in ask("show", hit["id"])["text"]


@each_client
def test_a_prompt_that_is_typed_again_after_a_rewind_stands(repo, client):
    session = client(repo).turn(FIRST[0], UNDONE[1]).stop()
    session.rewind().turn(*FIRST).stop()
    assert recalled("export", "--type", "turn", cwd=repo) == [FIRST[0]]
    assert "Memcached" not in gist()


def test_a_line_that_is_written_again_is_no_rewind(repo):
    session = Claude(repo).turn(*FIRST).turn(*KEPT)
    session.lines.append(session.lines[0])
    session.stop()
    assert "keyset" in gist()


def test_another_hooks_feedback_is_not_the_persons(repo):
    session = Gemini(repo).turn(*FIRST).stop(prompt=FIRST[0])
    session.turn("From now on always write a changelog entry.", "Done.")
    session.stop(prompt=FIRST[0], stop_hook_active=True).turn(*KEPT).stop(prompt=KEPT[0])
    run("import", shutil.copy(session.path, Path.home() / "copy.jsonl"))
    assert "changelog" not in gist()
    assert [hit["speaker"] for hit in recall("changelog", cwd=repo)] == ["context"]


@pytest.mark.parametrize("is_interactive", [False, True])
def test_feedback_is_told_from_a_gemini_transcript_alone(repo, is_interactive):
    feedback = "From now on always write a changelog entry."
    session = Gemini(repo).turn(*FIRST)
    if is_interactive:
        warning = f"Agent execution blocked: {feedback}"
        session.lines.append({"id": "w", "type": "warning", "content": warning})
    session.turn(feedback, "Done.")
    if not is_interactive:
        session.lines[-2]["displayContent"] = [{"text": FIRST[0]}]
    for diff in ("one", "two"):
        session.turn(f"Review this diff: {diff}", "Fine.").lines[-2]["displayContent"] = "/review"
    run("import", write(session.path, json_lines(session.lines)), cwd=repo)
    assert archived("s1") == [*FIRST, feedback, "Done.", *["/review", "Fine."] * 2]
    assert [hit["speaker"] for hit in recall("changelog", cwd=repo)] == ["context"]


def test_an_edited_gist_loses_its_rewound_lines_and_keeps_the_persons(repo):
    session = Claude(repo).turn(*FIRST).turn(*UNDONE).stop()
    assert "Memcached" in gist()
    mine = "- Ask Ops about the cache first. [t3]"
    edit(records()[0], "[t4]\n", f"[t4]\n{mine}\n")
    session.rewind().turn(*KEPT).stop()
    assert "Memcached" not in gist() + context(cwd=repo)
    assert all(words in gist() for words in (mine, "loads every row", "keyset"))

    session.rewind().turn("Stream it.", "I chose a generator because it holds one row.").stop()
    assert "keyset" not in gist()
    assert all(words in gist() for words in (mine, "loads every row", "generator"))


@pytest.mark.real_worker
def test_a_rule_that_was_already_learned_goes_with_its_rewound_turn(repo):
    session = Claude(repo)
    session.start -= timedelta(hours=1)
    session.turn(*FIRST).turn(*UNDONE).stop()
    run("distill", cwd=repo)
    assert "Memcached" in records("observation")[0].read_text(encoding="utf-8")
    session.rewind().turn(*KEPT).stop()
    assert "Memcached" not in context(cwd=repo)
