"""Each promise of the manual is held by a test, whose marker names it."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_manual_makes_the_promises_that_tests_hold():
    page = (ROOT / "docs" / "guarantees.md").read_text("utf-8")
    tests = "".join(path.read_text("utf-8") for path in ROOT.glob("tests/**/test_*.py"))
    held = set(re.findall(r'(?m)^@pytest.mark.promise\("(.+)"\)', tests))
    assert set(re.findall(r"(?m)^- \*\*(.+?)\.\*\*", page)) == held != set()
