"""What spares a call from going over the whole store gives the same answers as going over it."""

import math
import os
import shutil
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from support import delete_index, edit, store, write

from backstory import SyncMemory
from backstory.core.filters import Filter
from backstory.home import Home
from backstory.store.folder import watch

NOW = datetime(2026, 3, 1, tzinfo=UTC)


@pytest.fixture
def memory(monkeypatch):
    monkeypatch.setattr(watch, "FEWEST_FILES", 0)
    monkeypatch.setattr(watch, "FIRST_WALKS", 0)
    return SyncMemory()


def found(memory, query="depot", **options):
    return sorted(hit.text.strip() for hit in memory.recall(query, **options).hits)


def test_each_change_by_hand_shows_in_the_very_next_read(memory, tmp_path):
    memory.retain("depot one", project="shop")
    shop = store() / "projects/shop"

    def check(*names):
        for _ in range(2):
            assert found(memory) == [f"depot {name}" for name in sorted(names)]

    check("one")
    note = write(shop / "notes/mine.md", "depot two")
    check("one", "two")
    edit(note, "two", "three")
    check("one", "three")
    deep = write(store() / "projects/new/a/b/deep.md", "depot four")
    check("one", "three", "four")
    edit(deep, "four", "five5")
    note.unlink()
    check("one", "five5")
    (store() / "projects/new/a").rename(tmp_path / "outside")
    check("one")
    (tmp_path / "outside").rename(shop / "back")
    check("one", "five5")
    edit(shop / "back/b/deep.md", "five5", "six")
    check("one", "six")
    write(store() / "global/all.md", "depot seven")
    check("one", "six", "seven")
    shutil.copy(store() / "index.db", tmp_path / "backup")
    shutil.rmtree(store() / "global")
    memory.retain("depot eight")
    check("one", "six", "eight")
    shutil.copy(tmp_path / "backup", store() / "index.db")
    check("one", "six", "eight")
    delete_index()
    check("one", "six", "eight")
    (store() / "projects").rename(tmp_path / "projects")
    check()


@pytest.mark.skipif(sys.platform == "win32", reason="links need a privilege")
@pytest.mark.parametrize("kind", ["file", "hard", "folder"])
def test_an_edit_through_a_link_is_followed(memory, tmp_path, kind):
    memory.retain("Something else.", project="shop")
    assert found(memory) == []
    target, shop = write(tmp_path / "vault/note.md", "depot one"), store() / "projects/shop"
    if kind == "folder":
        os.symlink(target.parent, shop / "vault")
    else:
        (os.link if kind == "hard" else os.symlink)(target, shop / "note.md")
    for old, new in (("one", "three"), ("three", "four")):
        assert found(memory) == [f"depot {old}"]
        edit(target, old, new)
        assert found(memory) == [f"depot {new}"]
        watch.watch_of.cache_clear()  # as in a process that finds the link already there


def test_a_watched_bank_is_not_listed_again(memory, monkeypatch):
    memory.retain("depot one", project="shop")
    found(memory)
    if not watch.watch_of(f"{store()}{os.sep}").follow():
        pytest.skip("this disk cannot be watched")
    listed, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listed.append(path) or scandir(path))
    memory.retain("depot two", project="shop")
    assert found(memory) == ["depot one", "depot two"]
    assert [path for path in listed if "projects" in Path(path).parts] == []


@pytest.mark.on_postgres
def test_uses_add_up_the_same_wherever_they_are_kept(memory, back_end):
    id, bank = memory.retain("depot one").id, Home().bank()
    ages = [*range(100, 400), 30, 9000, 60]

    def activation():
        return bank.read(lambda s: s.statuses().activations([id, "other"], NOW.timestamp()))

    for age in ages:
        bank.note_use([id], NOW - timedelta(days=age))
        if age in (150, 30):
            bank.normalize()
    expected = {id: pytest.approx(1 - math.exp(-sum(0.5 ** (1 + age / 30) for age in ages)))}
    assert activation() == expected
    bank.reindex()
    assert activation() == expected
    if back_end == "folder":
        [log] = Path(bank.layout.status_changes).iterdir()
        log.write_bytes(log.read_bytes().splitlines(keepends=True)[-1])
        assert activation() == {id: pytest.approx(1 - math.exp(-0.125))}
        log.unlink()
        assert activation() == {}


@pytest.mark.on_postgres
def test_totals_follow_every_change(memory, back_end):
    def totals():
        return Home().bank().read(lambda s: (s.search.projects(), s.search.counts("shop")))

    ids = [memory.retain(f"depot {name}", project=name).id for name in ("shop", "mill")]
    said = [{"role": "user", "content": "Which depot?"}, {"role": "assistant", "content": "Ours."}]
    memory.retain_conversation(said, session_id="s", project="shop")
    assert totals() == (["mill", "shop"], {"note": 1, "gist": 1, "session": 1, "turn": 2})
    for id in ids:
        memory.forget(id)
    assert totals() == (["shop"], {"gist": 1, "session": 1, "turn": 2})
    Home().bank().reindex()
    assert totals() == (["shop"], {"gist": 1, "session": 1, "turn": 2})


@pytest.mark.on_postgres
def test_vectors_follow_the_notes(memory, back_end, monkeypatch):
    if back_end == "postgres":
        monkeypatch.setattr("backstory.store.postgres.index.EXACT_UP_TO", 1)
        monkeypatch.setattr("backstory.store.postgres.index._SHORTLIST", 2)
    axes, ids = np.eye(5, dtype=np.float32) * 0.4 - 0.01, []

    def nearest(axis, **where):
        with Home().bank().open() as opened:
            best = opened.vectors("m").near(axes[axis]).nearest(Filter(**where), 1)
            return [passage.text for passage in opened.search.passages(best).values()]

    for number, project in enumerate("aaaab"):
        ids.append(memory.retain(f"The depot number {number} is open.", project=project).id)
        with Home().bank().open() as opened:
            [missing] = opened.vectors("m").missing(Filter())
            opened.vectors("m").add(dict(opened.search.digests([missing])), axes[[number]])
            assert opened.vectors("m").missing(Filter()) == []
            assert len(opened.vectors("other").missing(Filter())) == number + 1
    texts = [[f"The depot number {number} is open."] for number in range(5)]
    assert [nearest(axis) for axis in range(5)] == texts
    assert nearest(0, projects=("b",)) == texts[4] != nearest(4, projects=("a",))
    assert nearest(0, types=("gist",)) == []
    memory.forget(ids[1])
    assert nearest(1) != texts[1]
    assert nearest(2) == texts[2]
