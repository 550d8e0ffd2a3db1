"""Arguments stay as they were typed, though the shells of Windows expand no paths."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import click
import pytest
from support import ask, recalled

from backstory.cli import main


def test_on_windows_a_note_is_kept_as_typed(monkeypatch):
    note = "Connect with $DB_LOGIN or %DB_LOGIN%"
    monkeypatch.setenv("DB_LOGIN", "swordfish")
    monkeypatch.setattr("sys.argv", ["backstory", "capture", note])
    with monkeypatch.context() as windows:
        windows.setattr(click.core, "os", SimpleNamespace(**vars(os) | {"name": "nt"}))
        with pytest.raises(SystemExit, match="0"):
            main()
    assert recalled("connect") == [note]


@pytest.mark.parametrize(("path", "files"), [("~/*.jsonl", 2), ("~/a[1].jsonl", 1)])
def test_import_expands_its_own_paths(path, files):
    for name in ("a[1]", "a1"):
        message = {"session": name, "role": "user", "content": f"Tell me about {name}."}
        (Path.home() / f"{name}.jsonl").write_text(json.dumps(message) + "\n")
    assert ask("import", path, "--project", "chats")["files"] == files
