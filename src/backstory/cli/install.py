"""Commands that connect backstory to the clients."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from backstory.cli import views
from backstory.cli.common import (
    bank_option,
    common_options,
    confirm,
    print_json,
    print_styled,
    print_text,
    tell,
    yes_option,
)
from backstory.cli.writing import run_import
from backstory.core.text import count

if TYPE_CHECKING:
    from backstory.core.reports import ImportResult
    from backstory.setup import Plan


@click.command()
@yes_option
@click.option("--client", "clients", metavar="NAME", multiple=True, help="Only this client.")
@click.option("--no-import", is_flag=True, help="Leave past sessions out.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and stop.")
@common_options
def setup(
    yes: bool,
    clients: tuple[str, ...],
    no_import: bool,
    dry_run: bool,
    bank: str | None,
    as_json: bool,
) -> None:
    """Wire Claude Code, Codex and Gemini CLI, and import their history.

    Shows what it will change before it does, keeps your settings, and can be run again.
    """
    from pathlib import Path

    from backstory.clients import CLIENTS
    from backstory.home import Home
    from backstory.lean.detach import start_worker
    from backstory.setup import installed_clients, plan_setup, set_setting

    names = list(clients) or installed_clients()
    home = Home()
    plan = plan_setup(names, Path(home.path), on_prompt=home.settings.recall_on_prompt)
    if not names and not as_json:
        tell("Found no Claude Code, Codex or Gemini CLI, so nothing was changed. With one of")
        tell("them installed, run `backstory setup` again. Meanwhile, here is an example.\n")
        _show_example()
        return
    history = [] if no_import else [path for n in names for path in CLIENTS[n].transcripts()]
    _show(plan, otherwise=f"Already wired: {', '.join(names)}.")
    if history:
        tell(f"Import {count(len(history), 'past session')}, with secrets redacted.")
    embedder = home.bank(bank).embedder
    fetching = bool(names and embedder.model and not embedder.files())
    if fetching:
        tell(f"Download the embedding model {embedder.model}, once.")
    # Hooks and the MCP server take no --bank, and learn of it from the config.
    new_bank = bank if bank != home.settings.bank else None
    if new_bank:
        tell(f"Make {new_bank} the usual bank, in config.toml.")
    imported = None
    if not dry_run and (plan.changes or history or fetching or new_bank):
        confirm("Go ahead?", yes=yes, default=True)
        plan.apply()
        if new_bank:
            set_setting(home.path, "bank", new_bank)
        imported = run_import(history, bank=bank, embed=False) if history else None
        embedder.fetch(retry=True)
        if not embedder.files():
            tell(f"Recall is keyword-only: {embedder.why_not()}.")
        elif imported:
            for each in home.banks():
                start_worker(home.path, each.name)  # vectors fill in in the background
    if as_json:
        print_json(_report(plan) | {"imported": imported})
    elif not dry_run:
        if imported:
            _show_history(imported, bank)
        if plan.changes:
            print_text("\nDone. Each new session now leaves a gist, and starts with a brief.")
        for note in plan.notes:
            print_text(f"Note: {note}")
        if home.settings.llm is None:
            _offer_model(home.path, f"client:{names[0]}", ask=not yes and sys.stdin.isatty())
    sys.exit(bool(plan.problems))


@click.command()
@yes_option
@common_options
def uninstall(yes: bool, bank: str | None, as_json: bool) -> None:
    """Take backstory out of the clients' settings. The memories stay, in every bank."""
    from pathlib import Path

    from backstory.lean.layout import find_home
    from backstory.setup import plan_uninstall

    plan = plan_uninstall(home := Path(find_home()))
    _show(plan, otherwise="No client is wired to backstory.")
    if plan.changes:
        confirm("Go ahead?", yes=yes, default=True)
        plan.apply()
    if as_json:
        print_json(_report(plan))
    elif plan.changes:
        print_text(f"Done. Your memories stay in {home}.")
    sys.exit(bool(plan.problems))


@click.command()
def demo() -> None:
    """Show the whole job on a small example, in a scratch store."""
    _show_example()


@click.command()
@bank_option
def mcp(bank: str | None) -> None:
    """Serve the memory tools over MCP on stdio. Clients start this themselves."""
    from backstory.mcp import build_server

    build_server(bank).run()


def _offer_model(home: str, model: str, *, ask: bool) -> None:
    """Only an answer typed by the person counts as consent, never --yes."""
    from backstory.lean.config import config_path
    from backstory.setup import set_setting

    tell("\nReflect and distillation quote your sessions; with a language model they can write.")
    question = f"Use {model}? It is sent memories, and spends some of your allowance."
    if ask and click.confirm(question, default=False, err=True):
        set_setting(home, "llm", model)
    else:
        tell(f'None is used until you name one: put llm = "{model}" in {config_path(home)}.')


def _show(plan: Plan, *, otherwise: str) -> None:
    for change in plan.changes:
        tell("\n  ".join([f"{change.client}: {change.path}", *change.summary]))
    for problem in plan.problems:
        tell(problem)
    if not plan.changes and not plan.problems:
        tell(otherwise)


def _report(plan: Plan) -> dict[str, object]:
    return {"changes": plan.changes, "problems": plan.problems, "notes": plan.notes}


def _show_history(imported: ImportResult, bank: str | None) -> None:
    from backstory.home import Home

    print_text(views.imported(imported))
    project = imported.projects[-1] if imported.projects else None
    for gist in Home().bank(bank, project).recall(project=project, limit=1).hits:
        print_text(f"\nYour latest session, in {gist.project}, left this gist:\n\n{gist.text}")
        print_text("\nSearch them all with `backstory recall WORDS --scope all`.")


def _show_example() -> None:
    from backstory.demo import QUESTION, run_example

    example = run_example()
    steps = {
        "1. A Claude Code session ended. It left this gist:": example.gist,
        "2. The next session, in any client, starts with this brief:": example.brief,
        f"3. Weeks later: backstory recall {QUESTION}": "\n\n".join(
            views.hit(hit, with_project=False, query=QUESTION) for hit in example.hits
        ),
    }
    for heading, text in steps.items():
        print_styled(f"{click.style(heading, bold=True)}\n\n{text}\n")
