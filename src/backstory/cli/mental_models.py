"""The mental-model commands."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING

import click

from backstory.cli.common import (
    common_options,
    confirm,
    locate,
    print_result,
    project_option,
    yes_option,
)
from backstory.core.time import local

if TYPE_CHECKING:
    from backstory.core.results import MentalModel


@click.group("mental-model")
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
    place = locate(bank, project, create=True)
    model = place.bank.mental_models().create(name, query, place.project)
    print_result(model, as_json, _whole(model))


@mental_model.command("list")
@_options
def list_(project: str | None, bank: str | None, as_json: bool) -> None:
    """List them, and say which are outdated."""
    place = locate(bank, project)
    models = place.bank.mental_models().all(place.project)
    text = "\n".join(f"{_head(model)}\n  {model.name}: {model.query}" for model in models)
    print_result({"mental_models": models}, as_json, text or "There are none.")


@mental_model.command()
@click.argument("name")
@_options
def show(name: str, project: str | None, bank: str | None, as_json: bool) -> None:
    """Print one."""
    place = locate(bank, project)
    model = place.bank.mental_models().named(name, place.project)
    print_result(model, as_json, _whole(model))


@mental_model.command()
@click.argument("name")
@_options
def refresh(name: str, project: str | None, bank: str | None, as_json: bool) -> None:
    """Answer its question again, keeping what you wrote in it."""
    place = locate(bank, project)
    models = place.bank.mental_models()
    model = models.refresh(models.named(name, place.project).id)
    print_result(model, as_json, _whole(model))


@mental_model.command()
@click.argument("name")
@yes_option
@_options
def delete(name: str, yes: bool, project: str | None, bank: str | None, as_json: bool) -> None:
    """Delete one. The memories that it drew on stay."""
    place = locate(bank, project)
    model = place.bank.mental_models().named(name, place.project)
    # Only a person at a terminal is asked, since `delete NAME` already says it all to a script.
    asked = sys.stdin.isatty()
    confirm(f"Delete {model.name}, with what you wrote in it?", yes=yes or not asked, default=False)
    print_result(place.bank.forget(model.id), as_json, f"Deleted {model.name}.")


def _head(model: MentalModel) -> str:
    state = f"outdated by {model.outdated_by}" if model.outdated_by else "fresh"
    return f"{model.id}  {local(model.refreshed_at):%Y-%m-%d} {model.project} · {state}"


def _whole(model: MentalModel) -> str:
    return f"{_head(model)}\n\n{model.text}"
