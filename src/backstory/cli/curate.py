"""Commands that keep memory sharp: distill, supersede, threads, observations and mental models."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from backstory.cli.common import (
    common_options,
    confirm,
    open_home,
    print_result,
    progress_bar,
    project_option,
    scope_option,
    tell,
    yes_option,
)
from backstory.core.errors import InvalidInput
from backstory.core.strings import count, counts
from backstory.core.time import local

if TYPE_CHECKING:
    from backstory.core.results import MentalModel, Observation, Thread

section = click.Group("Keep it sharp")


@section.command()
@click.option("--sessions", type=int, metavar="N", help="Let the model read the N latest unread.")
@scope_option
@project_option()
@common_options
def distill(
    sessions: int | None, scope: str | None, project: str | None, bank: str | None, as_json: bool
) -> None:
    """Learn from sessions: observations, closed threads, summaries.

    This happens by itself after each session. Run it to learn from imported history.

    \b
    backstory distill --scope all
    """
    from backstory.distill.operations import distill

    with progress_bar() as on_progress:
        home = open_home(on_progress)
        done = distill(home, bank_id=bank, scope=scope, project=project, sessions=sessions)
    parts = {
        "summary record": done.summaries,
        "observation": done.observations,
        "closed thread": done.closed_threads,
        "mental model": done.mental_models,
        "rewritten gist": done.rewritten_gists,
    }
    told = counts(parts)
    print_result(done, as_json, f"New or changed: {told}." if told else "Nothing has changed.")
    if done.why:
        tell(done.why)


@section.command()
@click.argument("id")
@click.option("--by", metavar="ID", help="The record, bullet or turn that replaces it.")
@click.option("--reason", metavar="TEXT", default="", help="Why it no longer holds. --by needs it.")
@click.option("--undo", is_flag=True, help="Let it hold again.")
@common_options
def supersede(
    id: str, by: str | None, reason: str, undo: bool, bank: str | None, as_json: bool
) -> None:
    """Replace a record or a bullet by a newer one. It stays, for `recall --history`.

    To correct a line of a gist, capture what is true and give that note's id.

    \b
    backstory supersede g7k2m9x4qa:t19 --by $(backstory capture "We use Ansible.") --reason moved
    backstory supersede n2c1k8x0qa --by n7d4m2p9se --reason "Fabric is unmaintained"
    """
    from backstory.curate.supersede import restore, supersede

    if undo == (by is not None):
        raise InvalidInput("Give --by ID with a --reason, or else --undo.")
    if by is None:
        done = restore(open_home(), id, bank_id=bank)
    else:
        done = supersede(open_home(), id, by, reason, bank_id=bank)
    now = f"is superseded by {done.superseded_by}" if by else "holds again"
    print_result(done, as_json, f"{done.id} {now}.")


@section.command()
@click.argument("action", type=click.Choice(["close", "reopen"]), required=False)
@click.argument("id", required=False)
@click.option("--closed", is_flag=True, help="List the closed ones, and what closed each.")
@scope_option
@project_option()
@common_options
def threads(
    action: str | None,
    id: str | None,
    closed: bool,
    scope: str | None,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """List the open threads, or close or reopen one.

    \b
    backstory threads
    backstory threads close g7k2qm4xw9:b3f8d
    """
    from backstory.curate.threads import close_thread, reopen_thread, threads

    home = open_home()
    if action is None:
        found = threads(home, bank_id=bank, scope=scope, project=project, closed=closed)
        print_result(
            {"threads": found}, as_json, "\n\n".join(map(_thread, found)) or "There are none."
        )
    elif id is None:
        raise InvalidInput(f"Say which: backstory threads {action} ID.")
    else:
        change = close_thread if action == "close" else reopen_thread
        thread = change(home, id, bank_id=home.locate(bank, project, scope).bank.name)
        print_result(thread, as_json, f"{thread.id} is {'closed' if thread.closed_by else 'open'}.")


@section.command()
@click.argument("action", type=click.Choice(["accept", "decline", "reset", "edit"]), required=False)
@click.argument("id", required=False)
@click.argument("text", required=False)
@click.option("--global", "everywhere", is_flag=True, help="Accept it for every project.")
@click.option("--declined", is_flag=True, help="List those that you have declined.")
@project_option()
@common_options
def observations(
    action: str | None,
    id: str | None,
    text: str | None,
    everywhere: bool,
    declined: bool,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """List what the project has learned; accept, decline or edit.

    `reset` undoes accepting or declining.

    \b
    backstory observations
    backstory observations edit o4k2m9x4qa "Run make test, not pytest."
    """
    from backstory.curate.observations import observations

    if action:
        _change(action, id, text, everywhere, project, bank, as_json)
        return
    found = observations(open_home(), bank_id=bank, project=project, declined=declined)
    listed = "\n\n".join(map(_observation, found))
    print_result({"observations": found}, as_json, listed or "There are none.")


@section.command()
@click.argument("action", type=click.Choice(["accept", "decline", "print"]), required=False)
@click.argument("id", required=False)
@click.option("--global", "everywhere", is_flag=True, help="Accept it for every project.")
@project_option()
@common_options
def rules(
    action: str | None,
    id: str | None,
    everywhere: bool,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    """List your standing instructions and corrections.

    An accepted one leads every brief, and a declined one is never given.

    \b
    backstory rules accept o4k2m9x4qa --global
    backstory rules print >> AGENTS.md
    """
    from backstory.curate.observations import observations, rules

    if action in ("accept", "decline"):
        _change(action, id, None, everywhere, project, bank, as_json)
        return
    home = open_home()
    found = rules(home, bank_id=bank, project=project)
    text = "\n\n".join(map(_observation, found))
    if action == "print":
        found = [rule for rule in found if rule.accepted_in]
        text = "\n".join(["## Standing rules\n", *(f"- {r.text}" for r in found)]) if found else ""
    elif not found:
        declined = observations(home, bank_id=bank, project=project, declined=True)
        text = (
            "No rule holds."
            + " `backstory observations --declined` lists those that you declined." * bool(declined)
        )
    print_result({"rules": found}, as_json, text)


def _change(
    action: str,
    id: str | None,
    text: str | None,
    everywhere: bool,
    project: str | None,
    bank: str | None,
    as_json: bool,
) -> None:
    from backstory.curate.observations import (
        accept_observation,
        decline_observation,
        edit_observation,
        reset_observation,
    )

    if id is None or (action == "edit") != (text is not None):
        command = click.get_current_context().command.name
        raise InvalidInput(f"Use: backstory {command} {action} ID{' TEXT' * (action == 'edit')}")
    home = open_home()
    if id.strip("[]").endswith(".md") and text is None:  # as a brief names one of the team's
        from backstory.share.operations import decline_shared

        path = decline_shared(home, id, undo=action != "decline", bank_id=bank, project=project)
        print_result(
            {"path": path},
            as_json,
            f"{path} is {'declined' if action == 'decline' else 'accepted'}.",
        )
        return
    bank = home.locate(bank, project).bank.name
    if text is not None:
        done, now = edit_observation(home, id, text, bank_id=bank), "is in your words now"
    elif action == "accept":
        done = accept_observation(home, id, everywhere=everywhere, bank_id=bank)
        now = "leads every brief"
    elif action == "reset":
        done, now = reset_observation(home, id, bank_id=bank), "is neither accepted nor declined"
    else:
        done, now = decline_observation(home, id, bank_id=bank), "is not given again"
    print_result(done, as_json, f"{done.id} {now}.")


def _thread(thread: Thread) -> str:
    facts = (f"{local(thread.occurred_at):%Y-%m-%d}", thread.project, thread.branch)
    closed = f"\n  Closed by {thread.closed_by}." if thread.closed_by else ""
    return f"{thread.id}  {' · '.join(filter(None, facts))}\n  {thread.text}{closed}"


def _observation(each: Observation) -> str:
    place = f"accepted in {each.accepted_in}" if each.accepted_in else f"in {each.project}"
    head = f"{each.id}  {each.kind} {place}, from {count(each.sessions, 'session')}"
    given_at = [f"Given at: {' · '.join(each.triggers)}"] * bool(each.triggers)
    return "\n  ".join([head, each.text, *given_at, *(f"- {quote}" for quote in each.quotes[-3:])])


@section.group("mental-model")
def mental_model() -> None:
    """Keep a curated answer to a standing question.

    \b
    backstory mental-model create deploy --query "How do we deploy?"
    """


def _options(command: Callable[..., None]) -> Callable[..., None]:
    return project_option()(common_options(command))


@mental_model.command()
@click.argument("name")
@click.option("--query", metavar="Q", required=True, help="The question that it answers.")
@_options
def create(name: str, query: str, project: str | None, bank: str | None, as_json: bool) -> None:
    """Answer the question from memory, in a file that you can add to."""
    from backstory.curate.mental_models import create_mental_model

    _print(create_mental_model(open_home(), name, query, bank_id=bank, project=project), as_json)


@mental_model.command("list")
@_options
def list_(project: str | None, bank: str | None, as_json: bool) -> None:
    """List them, and say which are outdated."""
    from backstory.curate.mental_models import mental_models

    models = mental_models(open_home(), bank_id=bank, project=project)
    text = "\n".join(f"{_head(model)}\n  {model.name}: {model.query}" for model in models)
    print_result({"mental_models": models}, as_json, text or "There are none.")


@mental_model.command()
@click.argument("name")
@_options
def show(name: str, project: str | None, bank: str | None, as_json: bool) -> None:
    """Print one."""
    from backstory.curate.mental_models import mental_model

    _print(mental_model(open_home(), name, bank_id=bank, project=project), as_json)


@mental_model.command()
@click.argument("name")
@_options
def refresh(name: str, project: str | None, bank: str | None, as_json: bool) -> None:
    """Answer its question again, keeping what you wrote in it."""
    from backstory.curate.mental_models import refresh_mental_model

    _print(refresh_mental_model(open_home(), name, bank_id=bank, project=project), as_json)


@mental_model.command()
@click.argument("name")
@yes_option
@_options
def delete(name: str, yes: bool, project: str | None, bank: str | None, as_json: bool) -> None:
    """Delete one. The memories that it drew on stay."""
    from backstory.curate.mental_models import mental_model
    from backstory.forget.operations import forget

    home = open_home()
    bank = home.locate(bank, project).bank.name
    model = mental_model(home, name, bank_id=bank, project=project)
    # Only a person at a terminal is asked, since `delete NAME` already says it all to a script.
    asked = sys.stdin.isatty()
    confirm(f"Delete {model.name}, with what you wrote in it?", yes=yes or not asked, default=False)
    print_result(forget(home, model.id, bank_id=bank), as_json, f"Deleted {model.name}.")


def _head(model: MentalModel) -> str:
    state = f"outdated by {model.outdated_by}" if model.outdated_by else "fresh"
    return f"{model.id}  {local(model.refreshed_at):%Y-%m-%d} {model.project} · {state}"


def _print(model: MentalModel, as_json: bool) -> None:
    print_result(model, as_json, f"{_head(model)}\n\n{model.text}")
    if model.why:
        tell(model.why)
