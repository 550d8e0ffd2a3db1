"""Run a command in a child process in which the disk fails, and compare the stores it leaves."""

import builtins
import errno
import io
import itertools
import json
import os
import pickle
import shutil
import signal
import sqlite3
import traceback
import warnings
from contextlib import closing, contextmanager

import pytest
from click.testing import CliRunner
from support import store

from backstory.cli import backstory

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="faults are set off in a fork")


def forked(function):
    """What the function returns in a process of its own; None if that ends before it does."""
    reading, writing = os.pipe()
    with warnings.catch_warnings(action="ignore"):  # about threads that other tests left
        child = os.fork()
    if not child:
        try:
            try:
                outcome = function(), None
            except BaseException:
                outcome = None, traceback.format_exc()
            with os.fdopen(writing, "wb") as pipe:
                pickle.dump(outcome, pipe)
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as pipe:
        data = pipe.read()
    os.waitpid(child, 0)
    result, error = pickle.loads(data) if data else (None, None)
    assert not error, error
    return result


def attempt(*command):
    """The exit status and the output of a command that may fail, but never with a traceback."""
    result = CliRunner().invoke(backstory, list(map(str, command)), catch_exceptions=False)
    return result.exit_code, result.output


def die(*_):
    os.kill(os.getpid(), signal.SIGKILL)


def fill_the_disk(change):
    if change == "commit":
        error = sqlite3.OperationalError("database or disk is full")
        error.sqlite_errorcode = sqlite3.SQLITE_FULL
        raise error
    if change == "write":
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def watch_changes(notice):
    """Call `notice` halfway through each write, and before each rename, removal and commit.

    It cannot be undone, so it is for a child process.
    """

    def before(change, function):
        def watched(path, *args, **options):
            if os.path.lexists(path):
                notice(change)
            return function(path, *args, **options)

        return watched

    class File(io.FileIO):
        begun = False

        def write(self, data):
            if self.begun:
                notice("write")
            self.begun = not self.begun  # the buffer above sends the other half
            return super().write(data[: len(data) // 2] if self.begun else data)

    class Connection(sqlite3.Connection):
        def execute(self, sql, *args):
            if sql.startswith(("COMMIT", "VACUUM", "PRAGMA wal_checkpoint")):
                notice("commit")
            return super().execute(sql, *args)

    def open_watched(file, mode="r", *args, **options):
        if mode == "r+b":
            return io.BufferedRandom(File(file, "r+"))
        return plain_open(file, mode, *args, **options)

    plain_open, connect = builtins.open, sqlite3.connect
    builtins.open = open_watched
    os.replace, os.unlink = before("rename", os.replace), before("remove", os.unlink)
    sqlite3.connect = lambda *args, **options: connect(*args, factory=Connection, **options)


def changes(*command):
    """Run the command undisturbed, and list the changes that it makes."""

    def listing():
        watch_changes((seen := []).append)
        status, output = attempt(*command)
        assert status == 0, output
        return seen

    return forked(listing)


def disturbed(fault, first, *command):
    """Run the command with a fault at every change from that one on, counted from 0."""

    def disturb():
        counter = itertools.count()
        watch_changes(lambda change: next(counter) >= first and fault(change))
        return attempt(*command)

    return forked(disturb)


def saved(folder):
    """Keep a copy of the store. Returns a function that puts it back."""
    store().mkdir(exist_ok=True)
    copy = shutil.copytree(store(), folder / "saved")

    def restore():
        shutil.rmtree(store())
        shutil.copytree(copy, store())

    return restore


@contextmanager
def read_only(folder):
    """Root may write anywhere, so what runs inside must also call `lose_privileges`."""
    modes = {path: path.stat().st_mode for path in [folder, *folder.rglob("*")]}
    for path, mode in modes.items():
        path.chmod(mode & ~0o222)
    try:
        yield
    finally:
        for path, mode in modes.items():
            path.chmod(mode)


def lose_privileges():
    """Make file modes hold for root too, in this process and in those that it starts."""
    if os.geteuid() == 0:
        import ctypes

        libc = ctypes.CDLL(None)
        libc.prctl(24, 1, 0, 0, 0)  # PR_CAPBSET_DROP of CAP_DAC_OVERRIDE
        header, none = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
        assert libc.capset(header, none) == 0


def contents():
    """All that the store holds, less what differs between two undisturbed runs."""
    found = {}
    for path in filter(os.path.isfile, store().rglob("*")):
        name = path.relative_to(store()).as_posix()
        if name == "index.db":
            found |= _index(path)
        elif name.startswith("logs/"):
            found[path.parent.name] = _entries(path)
        elif name.startswith("local/briefs/") and path.suffix == ".json":
            lines = json.loads(path.read_bytes())["lines"]
            found |= {name: lines} if any(lines.values()) else {}
        elif name.startswith("local/bookmarks/") and path.suffix == ".json":
            bookmark = json.loads(path.read_bytes())  # it may or may not have looked ahead yet
            bookmark["archived"] = bookmark.get("archived", 0) - len(bookmark.pop("ahead", ()))
            found[name] = bookmark
        elif name.startswith("local/drafts/") and path.suffix == ".json":
            found[name] = json.loads(path.read_bytes())
        elif not name.endswith((".lock", "problems.log", "machine", "-wal", "-shm")):
            found[name] = path.read_text(encoding="utf-8")
    return found


def _entries(log):
    """A line that was cut short, or written twice, says nothing."""
    entries = set()
    for line in log.read_bytes().splitlines():
        try:
            entry = json.loads(line)
        except ValueError:
            continue
        id = entry.get("kind") or entry["id"]  # that of a forgotten text or project is random
        entries.add((id, entry.get("change"), entry.get("by")))
    return entries


def _index(path):
    passages = "SELECT type, turn, role, section, text FROM passages"
    with closing(sqlite3.connect(path)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        return {
            "passages": sorted(db.execute(passages), key=str),
            "sources": sorted(db.execute("SELECT id, project, title, turns, size FROM sources")),
            "files": sorted(db.execute("SELECT path, id, problem FROM files")),
        }
