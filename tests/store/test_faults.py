"""A disk that takes nothing, a damaged index, and events that are poison."""

import json
import os
import random
import signal

import pytest
from faults import attempt, contents, die, forked, lose_privileges, needs_fork, read_only, saved
from support import (
    Session,
    archived,
    ask,
    capture,
    hook,
    no_worker,
    pending,
    recalled,
    run,
    write,
)

from backstory.hook import worker
from backstory.retain import follow as following

pytestmark = [needs_fork, pytest.mark.real_worker]

PROMPT, ANSWER = "Find the leak in the exporter", "The root cause was the unclosed cursor."
MORE = ("Why is the import slow?", "The root cause is a missing index on the orders table.")
PAGE = 4096


@pytest.fixture
def behind(repo):
    """A session of which one turn is stored, and one waits in the inbox."""
    session = Session(repo).turn(PROMPT, ANSWER).imported().turn(*MORE)
    with no_worker():
        return session.hook(wait=False)


def limit_files(size):
    """The kernel refuses to write past it, to SQLite too, as it does on a full disk."""
    import resource

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))


def assert_reads_work_and_writes_are_refused():
    assert recalled("root cause", "--type", "turn") == [ANSWER]
    assert PROMPT in run("context", "--project", "shop").stdout
    assert ANSWER in run("show", "s1").stdout
    assert ask("status")["pending"] == 1
    for command in (["capture", "The depot closes early."], ["normalize"], ["import"], ["reindex"]):
        status, output = attempt(*command)
        assert status == 1
        assert "permissions and free space" in output
    return True


def test_a_read_only_home_is_read_and_never_changed_and_catches_up_later(behind, home):
    before = contents()
    with read_only(home):
        assert forked(lambda: lose_privileges() or assert_reads_work_and_writes_are_refused())
    assert contents() == before
    run("normalize")
    assert archived("s1") == [PROMPT, ANSWER, *MORE]


def test_a_full_disk_is_read_and_never_changed_and_catches_up_later(behind):
    assert forked(lambda: limit_files(0) or assert_reads_work_and_writes_are_refused())
    run("normalize")
    assert archived("s1") == [PROMPT, ANSWER, *MORE]


@pytest.mark.promise("A crash loses nothing")
def test_a_disk_that_fills_inside_sqlite_costs_nothing(behind, tmp_path):
    restore = saved(tmp_path)
    run("normalize")
    clean, statuses = contents(), set()
    for size in (300, 1500, PAGE, 32 * 1024, 48 * 1024, 100 * 1024, 1024 * 1024):
        restore()
        statuses.add(forked(lambda size=size: limit_files(size) or attempt("normalize"))[0])
        run("normalize")
        assert contents() == clean, size
    assert statuses == {0, 1}


def test_an_import_mends_an_index_that_is_damaged_past_its_header(behind, home):
    with (home / "index.db").open("r+b") as file:
        file.seek(PAGE)
        file.write(b"damaged" * 12_000)
    behind.turn("go on", "Done.").imported()
    assert archived("s1") == [PROMPT, ANSWER, *MORE, "go on", "Done."]
    assert sorted(recalled("root cause", "--type", "turn")) == sorted([ANSWER, MORE[1]])


@pytest.mark.promise("The index is disposable")
def test_damage_to_any_page_of_the_index_mends_itself(behind, home, tmp_path):
    capture("The root cause of lateness is the depot. " + "It closes early. " * 500)
    behind.turn("go on", "The root cause is known.")
    with no_worker():
        behind.hook(wait=False)
    restore, noise = saved(tmp_path), random.Random(0)
    clean = sorted(recalled("root cause"))
    for page in range((home / "index.db").stat().st_size // PAGE):
        restore()
        with (home / "index.db").open("r+b") as file:
            file.seek(page * PAGE)
            file.write(noise.randbytes(PAGE))
        assert sorted(recalled("root cause")) == clean, page
        assert not list(home.glob("inbox/failed/*")), "the event was blamed"


@pytest.mark.parametrize("value", [b'"occurred_at"', b"unclosed cursor"])
def test_damage_inside_a_value_of_the_index_mends_itself(repo, home, value):
    Session(repo).turn(PROMPT, ANSWER).imported()
    index = (home / "index.db").read_bytes()
    assert value in index
    write(home / "index.db", index.replace(value, b"\xff" * len(value)))
    assert ANSWER in run("show", "s1").stdout
    assert ANSWER in recalled("root cause")


def summary(session_id):
    with no_worker():
        hook("Stop", session_id=session_id, summary=f"The root cause of {session_id}.", wait=False)


def poisoned(effect):
    """Make reading the words of any session named poison have this effect, in this process."""
    read = following.read_exchange
    following.read_exchange = lambda *said: effect() if "poison" in said[1] else read(*said)


def fail():
    raise KeyError("a bug")


def fail_on_a_name():
    os.stat("x" * 5000)


@pytest.mark.parametrize(
    ("effect", "reason"),
    [(fail, "KeyError"), (fail_on_a_name, "too long"), (die, "processes ended")],
)
def test_poison_events_are_set_aside_block_nothing_and_can_be_retried(home, effect, reason):
    for session_id in ("before", "poison-1", "poison-2", "after"):
        summary(session_id)
    deaths = 0
    while forked(lambda: poisoned(effect) or attempt("normalize")) is None:
        assert (deaths := deaths + 1) <= 4
    assert not pending()
    assert len(recalled("root cause", "--type", "turn")) == 2
    failed = [json.loads(path.read_bytes()) for path in home.glob("inbox/failed/*")]
    assert [reason in each["reason"] for each in failed] == [True, True]

    run("doctor", "--fix")
    assert len(recalled("root cause", "--type", "turn")) == 4
    assert ask("status")["failed"] == 0


def test_a_worker_that_hangs_ends_itself_and_its_event_is_set_aside_in_the_end(home):
    def hang():
        worker.HUNG_SECONDS = 0.5
        poisoned(signal.pause)
        worker.work(str(home), "default")
        return True

    capture("Warm up.")
    summary("poison")
    summary("after")
    assert [forked(hang), forked(hang)] == [None, None]
    run("normalize")
    assert recalled("root cause", "--type", "turn") == ["The root cause of after."]
    assert ask("status")["failed"] == 1


def test_a_folder_or_a_stray_in_the_inbox_blocks_nothing(home):
    write(home / "inbox" / "pending" / "0.json" / "notes.txt", "mine")
    write(home / "inbox" / "pending" / ".DS_Store", b"\0")
    capture("The depot closes early.")
    assert recalled("depot") == ["The depot closes early."]
