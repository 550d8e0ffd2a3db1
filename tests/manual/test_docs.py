"""The manual cannot drift from the product."""

import asyncio
import inspect
import os
import re
import runpy
import subprocess
import textwrap
from pathlib import Path

import pytest
from support import COMMAND, run

from backstory import Memory
from backstory.cli import backstory
from backstory.core.settings import Settings

ROOT = Path(__file__).parents[2]
PAGES = {p.name: p.read_text("utf-8") for p in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", PAGES[page], re.DOTALL)


def test_the_readme_shows_the_reminder_that_the_example_gives():
    assert blocks("README.md", "text")[0] in run("demo").stdout


@pytest.mark.skipif(os.name == "nt", reason="it is written for a POSIX shell")
def test_the_tutorial_can_be_followed():
    _install, script = "".join(blocks("tutorial.md", "sh")).split("\n", 1)
    path = os.pathsep.join([str(Path(COMMAND).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "TMPDIR": str(Path.home())}
    printed = subprocess.check_output(["sh", "-ec", script], cwd=ROOT, env=env, text=True)
    shown = "".join(blocks("tutorial.md", "text")).splitlines()
    assert [line for line in shown if line not in printed] == []
    assert "carry no event id" not in printed.partition("<backstory ")[2]


def test_the_command_reference_is_up_to_date():
    generated = runpy.run_path(str(ROOT / "docs" / "commands.py"))["page"]()
    assert PAGES["commands.md"] == generated, "run docs/commands.py"


def test_the_python_example_runs():
    source = "async def example():\n" + textwrap.indent(blocks("python.md", "python")[0], "    ")
    exec(source + "    return brief, hits, result", names := {})
    brief, hits, result = asyncio.run(names["example"]())
    assert all("Ansible" in text for text in (brief, hits[0].text, result.answer))


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("configuration.md", Settings.__struct_fields__),
        ("python.md", [name for name in vars(Memory) if name[0] != "_" and name != "bank"]),
        ("python.md", [tool.__name__ for tool in Memory().tools()]),
    ],
)
def test_reference_pages_name_everything(page, names):
    assert [name for name in names if f"`{name}" not in PAGES[page]] == []


def test_every_command_and_flag_in_the_manual_and_the_help_exists():
    code = re.findall(r"```.*?```|`[^`\n]+`", MANUAL, re.DOTALL)
    helps = [inspect.cleandoc(command.help) for command in backstory.commands.values()]
    surface = set((ROOT / "tests" / "surface.txt").read_text("utf-8").splitlines())
    used = re.findall(r"(?m)(?:^|`)backstory ([a-z][a-z-]+)\b([^`#\n]*)", "\n".join(code + helps))
    assert len(used) > 50
    for name, rest in used:
        is_group = hasattr(backstory.commands[name], "commands")
        command = " ".join(["backstory", name, *rest.split()[:is_group]])
        flags = [f"{command} {flag}" for flag in re.findall(r" (--[a-z-]+)", rest)]
        assert {command, *flags} <= surface


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    here = ROOT / ("" if page == "README.md" else "docs") / page
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = here.parent / target if target else here
        assert path.exists(), target
        if heading:
            headings = re.findall(r"(?m)^#+ (.+)", path.read_text("utf-8"))
            assert heading in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]
