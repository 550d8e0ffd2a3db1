"""These use the real model, which is downloaded once into .models."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import (
    COMMAND,
    Session,
    ask,
    capture,
    delete_index,
    finish,
    recalled,
    run,
    serving,
    spawn,
)

from backstory import Memory
from backstory.llm import encoder_process
from backstory.llm.embeddings import Embedder

pytestmark = pytest.mark.on_postgres

CACHE = str(Path(__file__).parents[2] / ".models")
NOTES = ["The car needs new tyres before winter.", "Invoices are due on the first of the month."]
QUERY = "vehicle wheels"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    """A folder that holds the default model."""
    home = tmp_path_factory.mktemp("download")
    env = {"HOME": str(home), "BACKSTORY_HOME": str(home), "BACKSTORY_EMBEDDINGS": "on"}
    command = [COMMAND, "reindex", "--json"]
    status = subprocess.check_output(command, env=os.environ | env | {"HF_HOME": CACHE}, cwd=home)
    if not (recall := json.loads(status)["recall"]).startswith("hybrid"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(recall)
    return next(Path(CACHE).glob("hub/*/snapshots/*"))


@pytest.fixture
def embeddings(model, monkeypatch):
    monkeypatch.setenv("BACKSTORY_EMBEDDINGS", str(model))


def vector_bytes(home):
    return {path.name: path.read_bytes() for path in (home / "local" / "vectors").iterdir()}


def test_by_default_recall_finds_what_was_said_in_other_words(model, monkeypatch):
    for note in NOTES:
        capture(note)
    assert recalled(QUERY) == []
    monkeypatch.delenv("BACKSTORY_EMBEDDINGS")
    out, _ = finish(spawn("recall", QUERY, "--json", env={"HF_HOME": CACHE}))
    assert [hit["text"] for hit in json.loads(out)["hits"]] == NOTES[:1]
    assert ask("status")["recall"] == "hybrid: Xenova/all-MiniLM-L6-v2"


@pytest.mark.folder_only
def test_offline_or_switched_off_recall_is_keyword_only_and_status_says_so(monkeypatch):
    capture(NOTES[0])
    assert "keyword-only: embeddings are off" in run("status").stdout
    monkeypatch.delenv("BACKSTORY_EMBEDDINGS")
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(Path.home() / "empty")}
    assert "tyres" in finish(spawn("recall", "tyres", env=offline))[0]
    assert "keyword-only" in (status := ask("status")["recall"])
    assert "backstory reindex" in status


def test_a_folder_that_holds_no_model_costs_only_the_vectors(monkeypatch, tmp_path):
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("not a model")
    monkeypatch.setenv("BACKSTORY_EMBEDDINGS", str(tmp_path))
    capture(NOTES[0])
    assert recalled("tyres") == NOTES[:1]
    assert "keyword-only" in ask("status")["recall"]


@pytest.mark.folder_only
@pytest.mark.real_worker
def test_a_hook_never_downloads_and_its_worker_fills_vectors_in(embeddings, repo, home):
    session = Session(repo).turn("What is left to do on the car?", NOTES[0]).hook()
    assert not list(home.glob("local/model-*"))
    run("reindex")
    session.turn("And the bills?", NOTES[1]).hook()
    status = ask("status")
    assert (status["turns"], status["vectors_missing"]) == (4, 0)


@pytest.mark.folder_only
def test_an_import_returns_with_its_vectors_and_they_outlive_the_index(embeddings, repo, home):
    Session(repo).turn("What is left to do?", NOTES[0]).imported()
    assert ask("status")["vectors_missing"] == 0
    before = vector_bytes(home)
    delete_index()
    assert NOTES[0] in recalled(QUERY)
    assert vector_bytes(home) == before


@pytest.mark.folder_only
def test_another_model_gets_vectors_of_its_own(embeddings, model, monkeypatch, tmp_path, home):
    capture(NOTES[0])
    assert recalled(QUERY) == NOTES[:1]
    monkeypatch.delenv("BACKSTORY_EMBEDDINGS")
    other = shutil.copytree(model, tmp_path / "other")
    (home / "config.toml").write_text(f"embeddings = {json.dumps(str(other))}")
    assert recalled(QUERY) == NOTES[:1]
    assert len(vector_bytes(home)) == 2


@pytest.mark.folder_only
def test_forgetting_drops_the_vector(embeddings, home):
    ids = [capture(note) for note in NOTES]
    recalled(QUERY)
    [both] = vector_bytes(home).values()
    run("forget", ids[0], "--yes")
    [one] = vector_bytes(home).values()
    assert len(one) < len(both) * 0.6
    assert recalled(QUERY) == []


@pytest.mark.folder_only
def test_a_vector_file_that_was_cut_short_is_filled_again(embeddings, home):
    for note in NOTES:
        capture(note)
    recalled(QUERY)
    [path] = (home / "local" / "vectors").iterdir()
    path.write_bytes(path.read_bytes()[:100])
    assert recalled(QUERY) == NOTES[:1]
    assert ask("status")["vectors_missing"] == 0


async def test_meaning_keeps_to_the_scope_and_the_bank(embeddings):
    memory = Memory()
    await memory.retain(NOTES[0], project="garage")
    await memory.retain(NOTES[0], bank_id="other")
    await memory.retain("The bicycle has a flat tyre.", project="shed")
    hits = (await memory.recall(QUERY, project="shed")).hits
    assert [(hit.project, hit.bank_id) for hit in hits] == [("shed", "default")]


@pytest.mark.folder_only
def test_a_keyword_recall_loads_no_heavy_library():
    capture(NOTES[0])
    command = [sys.executable, "-X", "importtime", "-m", "backstory", "recall", "tyres"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    names = {line.rpartition("|")[2].strip() for line in loaded.splitlines()}
    assert "backstory.home" in names
    assert names.isdisjoint({"numpy", "onnxruntime", "asyncio", "jinja2", "filelock", "rich"})


def test_among_a_few_notes_a_paraphrase_is_relevant_and_another_subject_is_not(embeddings):
    for note in (*NOTES, "Our database is PostgreSQL 15 on RDS."):
        capture(note)
    assert "PostgreSQL" in ask("reflect", "which db do we use?")["answer"]
    assert not ask("recall", "which printer do we use?")["relevant"]


@pytest.mark.folder_only
def test_without_the_runtime_recall_is_keyword_only_and_the_cure_is_named(embeddings, tmp_path):
    capture(NOTES[0])
    assert recalled(QUERY) == NOTES[:1]
    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['onnxruntime'] = None")
    absent = {"PYTHONPATH": str(tmp_path)}

    assert "tyres" in finish(spawn("recall", "tyres", env=absent))[0]
    for command in ("status", "doctor"):
        said = " ".join(finish(spawn(command, env=absent))[0].split())
        assert "keyword" in said
        assert "pip install onnxruntime" in said
    assert recalled(QUERY) == NOTES[:1]


@pytest.mark.folder_only
def test_the_mcp_server_finds_by_meaning(embeddings, repo):
    with serving(repo) as client:
        capture(NOTES[0], cwd=repo)
        assert "tyres" in client.call("recall", query=QUERY)


@pytest.mark.folder_only
def test_an_idle_encoders_process_ends_and_another_takes_over(embeddings, monkeypatch):
    monkeypatch.setattr(Embedder, "runs_apart", True)
    monkeypatch.setattr(encoder_process, "_IDLE_SECONDS", 0.5)
    started, popen = [], subprocess.Popen
    monkeypatch.setattr(
        subprocess, "Popen", lambda *a, **k: started.append(popen(*a, **k)) or started[-1]
    )
    capture(NOTES[0])
    for _ in range(2):
        assert recalled(QUERY) == NOTES[:1]
        assert {process.wait(30) for process in started} == {0}
    assert sum(encoder_process.__name__ in process.args for process in started) >= 2


async def chat(*sessions):
    """Each is what the user said in one conversation, a month after the one before."""
    for month, texts in enumerate(sessions, 1):
        at = f"2025-{month:02}-01T12:00:00Z"
        messages = [{"role": "user", "content": text, "timestamp": at} for text in texts]
        await Memory().retain_conversation(messages, session_id=f"s{month}")


async def test_a_match_by_meaning_alone_is_relevant(embeddings):
    await chat(["I live in Berlin.", "I'm allergic to peanuts."], ["My favourite colour is blue."])
    found = ask("recall", "Do I have any allergies?")
    assert found["relevant"]
    assert "peanuts" in found["hits"][0]["text"]
    assert not ask("recall", "Do I have any pets?")["relevant"]


async def test_news_in_other_words_changes_its_own_subject_and_no_other(embeddings):
    await chat(
        ["I live in Berlin.", "I work at a bakery.", "I drive a Honda Civic."],
        ["Big news: I moved to Lisbon."],
        ["I sold the Civic and bought a Tesla.", "I switched to oat milk."],
    )
    for question, word in (
        ("Where do I live?", "Lisbon"),
        ("What car do I drive?", "Tesla"),
        ("Where do I work?", "bakery"),
        ("Where did I live before?", "Berlin"),
    ):
        assert word in recalled(question, "--type", "turn")[0]


@pytest.mark.folder_only
@pytest.mark.parametrize(("query", "loads"), [(QUERY, True), ("", False), ("last week", False)])
def test_the_command_loads_the_model_only_to_search_with_it(embeddings, query, loads):
    capture(NOTES[0])
    recalled(QUERY)
    _, imports = finish(spawn("recall", query, env={"PYTHONPROFILEIMPORTTIME": "1"}))
    assert ("onnxruntime" in imports) == loads


@pytest.mark.folder_only
def test_a_search_that_fails_while_the_model_loads_says_so(embeddings):
    capture(NOTES[0])
    recalled(QUERY)
    assert "at least 1" in finish(spawn("recall", QUERY, "--limit", "0"), status=1)[1]
