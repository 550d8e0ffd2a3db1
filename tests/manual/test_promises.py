"""A promise in the manual names a test, and that test exists."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_test_that_the_manual_names_exists():
    defined = {
        (path.relative_to(ROOT).as_posix(), name)
        for path in ROOT.glob("tests/**/test_*.py")
        for name in re.findall(r"(?m)^(?:async )?def (test_\w+)", path.read_text("utf-8"))
    }
    named = {
        page.name: re.findall(r"(?:([\w/]+\.py)::)?\b(test_\w+)\b(?!\.py)", page.read_text("utf-8"))
        for page in ROOT.glob("docs/*.md")
    }
    missing = [
        (page, name)
        for page, tests in named.items()
        for file, name in tests
        if not any(name == each and path.endswith(file) for path, each in defined)
    ]
    assert missing == []
    assert named["guarantees.md"]
    assert named["privacy.md"]
