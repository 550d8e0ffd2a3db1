"""Every later version must open tests/stores/format-1: a store, and its export unzipped.

Never make those files again. A new format gets a folder and a test of its own.
"""

import shutil
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support import Session, archived, ask, context, recall, recalled, run, traces

KEPT = Path(__file__).parents[1] / "stores" / "format-1"
SHOP = "--project", "shop"


@pytest.fixture(params=["store", "export"])
def _opened(request, home):
    if request.param == "store":
        shutil.copytree(KEPT / "store", home)
    else:
        run("import", KEPT / "export")


def session(id, folder="/srv/shop", day=2):
    return Session(folder, id, at=datetime(2026, 3, day, 9, tzinfo=UTC))


@pytest.mark.usefixtures("_opened")
def test_all_of_it_is_read():
    status = ask("status")
    assert (status["sessions"], status["turns"], status["problems"]) == (2, 13, [])
    derived = {"mental_model": 1, "observation": 1, "reflect": 1}
    assert status["records"] == {"gist": 2, "note": 4} | derived
    assert recalled("malaga") == ["The depot in Málaga closes early."]
    [deploy] = recall("deploy with Fabric", "--type", "note")
    assert "Ansible" in deploy["text"]
    assert deploy["metadata"]["team"] == "ops"
    assert "Fabric is unmaintained." in run("show", deploy["id"]).stdout
    assert "stale Redis key" in run("show", "gyye0az0fg:t4").stdout
    assert "British English" in context(*SHOP)
    assert "Ansible" in run("mental-model", "show", "deploying", *SHOP).stdout


@pytest.mark.usefixtures("_opened")
def test_its_sessions_go_on_and_keep_their_edits():
    session("rounding").turn("And the refunds?", "They round the same way.").imported()
    assert archived("rounding")[4:] == ["And the refunds?", "They round the same way."]
    assert "whole cents" in run("show", "rounding").stdout


@pytest.mark.usefixtures("_opened")
def test_its_tombstones_of_every_kind_still_hold():
    session("merger").turn("Plan the Larkspur merger", "It is planned for May.").imported()
    session("cache").turn("The vault code is zinnia.", "Noted.").imported()
    session("unseen").turn("Is it still Quillwort?", "It is.").imported()
    session("unseen too", "/srv/blog").turn("Try a marigold theme", "Done.").imported()
    assert [word for word in ("Larkspur", "zinnia", "quillwort", "marigold") if traces(word)] == []
    assert archived("unseen") == ["", "It is."]


def test_its_other_bank_is_read(home):
    shutil.copytree(KEPT / "store", home)
    assert recalled("tea", "--bank", "user-42") == ["The user likes tea."]
