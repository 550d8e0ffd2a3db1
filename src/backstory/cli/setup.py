"""Commands that connect backstory to the clients."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import click

from backstory.cli import views
from backstory.cli.common import (
    common_options,
    confirm,
    print_json,
    print_styled,
    print_text,
    progress_bar,
    tell,
    yes_option,
)
from backstory.core.strings import count

if TYPE_CHECKING:
    from backstory.core.results import ImportResult, Observation
    from backstory.setup.installation import Installation
    from backstory.setup.plan import Plan


_OTHERS = "For any other MCP client, `backstory setup --client other` prints what to paste."

_COST = "about one call of under 10,000 tokens a session"
_SESSIONS = 10
_SHOWN = 6

section = click.Group("Get started")


@section.command()
@yes_option
@click.option(
    "--client",
    "clients",
    metavar="NAME",
    multiple=True,
    help="Only this client. For one that setup cannot wire, print the MCP snippet.",
)
@click.option("--no-import", is_flag=True, help="Leave past sessions out.")
@click.option(
    "--llm",
    metavar="MODEL",
    help=f"Learn with this model, at {_COST}. `client` is the one that each session ran in.",
)
@click.option(
    "--learn",
    metavar="N",
    type=click.IntRange(min=0),
    help=f"Have the model read the latest N sessions now. With --llm, the default is {_SESSIONS}.",
)
@click.option("--dry-run", is_flag=True, help="Show what would change, and stop.")
@common_options
def setup(
    yes: bool,
    clients: tuple[str, ...],
    no_import: bool,
    llm: str | None,
    learn: int | None,
    dry_run: bool,
    bank: str | None,
    as_json: bool,
) -> None:
    """Wire your coding clients, import their history, and learn from it.

    It knows Claude Code, Codex, Gemini CLI, Cursor, OpenCode and GitHub Copilot. It shows what it
    will change before it does, keeps your settings, and can be run again. --yes alone calls no
    language model.

    \b
    backstory setup --yes --llm client
    backstory setup --client cursor --dry-run
    backstory setup --client other
    """
    from backstory.home import Home
    from backstory.setup.installation import Installation

    home = Home()
    work = Installation(home, clients, bank=bank, with_history=not no_import, llm=llm)
    plan = work.plan
    if not (work.clients or work.others or as_json or llm or learn):
        tell("Found no client that setup can wire, so nothing was changed. Once you have one, run")
        tell(f"`backstory setup` again. {_OTHERS}")
        tell("Meanwhile, here is an example.\n")
        show_example()
        return
    _preview(work)
    imported, best = None, []
    if not dry_run:
        imported = _apply(work, yes=yes)
        if imported and not as_json:
            _show_history(imported, bank)
        ask = not (yes or as_json) and sys.stdin.isatty()
        try:
            if work.able_clients and not work.llm:
                _offer_model(work, home.path, ask=ask)
            if learn is None and (ask or llm):
                learn = _offer_to_learn(work, ask=ask)
            best = _learn(work, work.unread(learn or 0), imported=bool(imported))
        finally:
            if imported:
                work.embed_in_background()
    if as_json:
        print_json(_report(plan) | {"imported": imported, "learned": best, "snippet": work.snippet})
        sys.exit(bool(plan.problems))
    if not dry_run:
        if plan.changes:
            print_text("\nDone. Each new session now leaves a gist, and starts with a brief.")
        for note in plan.notes:
            print_text(f"Note: {note}")
        if not clients:
            tell(_OTHERS)
        _show_best(best)
    if work.others:
        from backstory.clients.table import CLIENTS

        tell(f"Setup wires only {', '.join(CLIENTS)}. Any other client can recall and")
        tell("write notes, though its sessions are not captured. Add this to its MCP settings:\n")
        print_text(work.snippet)
    sys.exit(bool(plan.problems))


@section.command()
@yes_option
@common_options
def uninstall(yes: bool, bank: str | None, as_json: bool) -> None:
    """Take backstory out of the clients' settings. The memories stay, in every bank."""
    from pathlib import Path

    from backstory.local.layout import find_home
    from backstory.setup.plan import plan_uninstall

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


def _apply(work: Installation, *, yes: bool) -> ImportResult | None:
    if not work.has_work:
        return None
    confirm("Go ahead?", yes=yes, default=True)
    with progress_bar() as on_progress:
        imported = work.apply(on_progress)
    for remark in views.import_remarks(imported) if imported else ():
        tell(remark)
    if not work.embedder.files():
        tell(f"Recall is keyword-only: {work.embedder.why_not()}.")
    return imported


def _offer_model(work: Installation, home: str, *, ask: bool) -> None:
    """Only the person's own answer counts as consent, never --yes."""
    from backstory.setup.settings_files import set_setting

    tell(
        "\nbackstory learns far more when a language model reads each finished session. The client "
        f"that a session ran in can do that ({', '.join(work.able_clients)}), so it needs no key "
        f"and goes to no other vendor. It costs {_COST}, from your plan."
    )
    if ask and click.confirm("Learn with your own client? (recommended)", default=True, err=True):
        set_setting(home, "llm", "client")
    else:
        tell("No model is used until you run `backstory setup --llm client`.")


def _offer_to_learn(work: Installation, *, ask: bool) -> int:
    if (unread := work.unread(_SESSIONS)) and ask:
        question = f"Learn from your latest {count(unread, 'session')} now, at one call for each?"
        return unread if click.confirm(question, default=True, err=True) else 0
    return unread


def _learn(work: Installation, sessions: int, *, imported: bool) -> list[Observation]:
    if not (sessions or imported):
        return []
    if sessions:
        tell(f"Learning from {count(sessions, 'session')}. If you stop it, what is learned stays.")
    with progress_bar() as on_progress:
        learned = work.learn(sessions, on_progress)
    if sessions:
        tell(f"The model read {count(learned.rewritten_gists, 'session')}.")
    if learned.why:
        tell(f"{learned.why} `backstory distill --scope all` tries again.")
    return work.best(_SHOWN)


def _show_best(best: list[Observation]) -> None:
    if best:
        print_text("\nThe best of what it has learned, which your agents will now be told:\n")
        for each in best:
            print_text(f"- {each.text} ({each.kind}, {each.project}) [{each.id}]")
        print_text("\n`backstory observations` lists them all, and can edit or decline any.")


def _preview(work: Installation) -> None:
    if work.clients:
        _show(work.plan, otherwise=f"Already wired: {', '.join(work.clients)}.")
    for client, files in work.history.items():
        tell(f"Import {client}'s past sessions ({count(len(files), 'file')}), secrets redacted.")
    for client, number in work.memories.items():
        tell(f"Import {client}'s own memories ({count(number, 'file')}), and follow them.")
    if work.fetches_model:
        tell(f"Download the embedding model {work.embedder.model}, once.")
    if work.new_bank:
        tell(f"Make {work.new_bank} the usual bank, in config.toml.")
    if work.new_llm:
        cost = "" if work.new_llm == "off" else f" It costs {_COST}."
        tell(f'Set llm = "{work.new_llm}" in config.toml.{cost}')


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
    from backstory.recall.operations import recall

    print_text(views.imported(imported))
    project = imported.projects[-1] if imported.projects else None
    for gist in recall(Home(), bank_id=bank, project=project, limit=1).hits:
        print_text(f"\nYour latest session, in {gist.project}, left this gist:\n\n{gist.text}")
        print_text("\nSearch them all with `backstory recall WORDS --scope all`.")


@section.command()
def demo() -> None:
    """Show the whole job on a small example, in a scratch store."""
    show_example()


def show_example() -> None:
    from backstory.demo import COMMAND, ERROR, QUESTION, run_example

    example = run_example()
    steps = {
        "1. A Claude Code session ended. It left this gist:": example.gist,
        "2. From an earlier session, with no language model, the project has learned:": "\n".join(
            f"- ({each.kind}) {each.text}" for each in example.learned
        ),
        "3. The next session, in any client, starts with this brief:": example.brief,
        f'4. When `{COMMAND}` says "{ERROR}" again, the agent is told:': example.reminder,
        f"5. Weeks later: backstory recall {QUESTION}": "\n\n".join(
            views.hit(hit, with_project=False, query=QUESTION) for hit in example.hits
        ),
    }
    for heading, text in steps.items():
        print_styled(f"{click.style(heading, bold=True)}\n\n{text}\n")
