"""What Windows and macOS do differently, as far as it can be staged on any system."""

import os
import re
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from faults import forked, needs_fork
from support import (
    COMMAND,
    Session,
    archived,
    capture,
    hook,
    no_worker,
    recalled,
    run,
    settle,
)

from backstory.core import time
from backstory.local import files
from backstory.local.processes import start_worker
from backstory.text.shell import in_folder, shell_line

pytestmark = pytest.mark.real_worker

PROMPT, ANSWER = "Why does CON: <fail>?", "The root cause was the unclosed cursor."
NOT_FOR_WINDOWS = re.compile(
    r'[<>:"\\|?*\x00-\x1f]|[. ]$|^(con|prn|aux|nul|com\d|lpt\d)(\.|$)', re.I
)


def test_every_file_in_the_store_has_a_name_that_windows_takes(repo, home):
    for name in ("CON", "nul.txt", "a:b", "what?", "dot.", 'a\\"b*'):
        capture(name, "--project", name, "--bank", name)
    Session(repo, "aux.a:b?", branch="fix/a|b").turn(PROMPT, ANSWER).hook().hook("SessionStart")
    for path in home.rglob("*"):
        assert not NOT_FOR_WINDOWS.search(path.name), path
        assert len(str(path.relative_to(home))) < 160, "260 is the limit, with the home folder"


def test_a_file_that_a_reader_has_open_is_waited_for(repo, monkeypatch):
    def refusing_at_first(function):
        refused = set()

        def sometimes(path, *more):
            if path not in refused:
                refused.add(path)
                raise PermissionError(13, "The file is being used by another process", path)
            return function(path, *more)

        return sometimes

    session = Session(repo).turn(PROMPT, ANSWER).imported().turn("go on", "Done.")
    with no_worker():
        session.hook(wait=False)
    with monkeypatch.context() as windows:
        windows.setattr(files, "SHARING_WAITS", (0,))
        for name in ("replace", "unlink"):
            windows.setattr(os, name, refusing_at_first(getattr(os, name)))
        run("normalize")
        run("forget", capture("The depot closes early."), "--yes")
    assert len(archived("s1")) == 4
    assert not recalled("depot")


@needs_fork
def test_the_worker_starts_without_posix_spawn(home):
    def start():
        sys.platform = "darwin"
        with pytest.warns(ResourceWarning):  # that it still runs, as is meant
            start_worker(str(home), "default")

    with no_worker():
        hook("Stop", summary=ANSWER, wait=False)
    forked(start)
    settle()
    assert archived("s1") == [ANSWER]


def test_no_file_is_read_or_written_in_the_systems_encoding(repo):
    Session(repo).turn(PROMPT, ANSWER)
    strict = {"PYTHONWARNDEFAULTENCODING": "1", "PYTHONWARNINGS": "always::EncodingWarning"}
    for command in (["setup", "--yes", "--client=claude-code", "--client=codex"], ["reflect"]):
        done = subprocess.run([COMMAND, *command], env=os.environ | strict, capture_output=True)
        assert done.returncode == 0
        assert not re.search(rb"backstory\S*\.py:\d+: EncodingWarning", done.stderr)


def test_a_time_before_1970_can_be_shown_where_the_system_knows_no_zone_for_it():
    class OnWindows(datetime):
        def astimezone(self, tz=None):
            if tz is None:
                raise OSError(22, "Invalid argument")
            return super().astimezone(tz)

    landing = OnWindows(1969, 7, 20, 20, 17, tzinfo=UTC)
    assert time.local(landing) == landing
    assert time.aware(landing.replace(tzinfo=None)).utcoffset() == time.now().utcoffset()


@pytest.mark.parametrize(
    ("windows", "line"),
    [
        (False, """cd '/Ana O'"'"'Neil' && claude --resume 'a b'"""),
        (True, "cd -LiteralPath '/Ana O''Neil'; claude --resume 'a b'"),
    ],
)
def test_a_command_to_copy_is_quoted_for_the_systems_shell(windows, line):
    command = shell_line(["claude", "--resume", "a b"], windows=windows)
    assert in_folder("/Ana O'Neil", command, windows=windows) == line
