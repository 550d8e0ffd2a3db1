"""Commands that stop and restart capture."""

import click

from backstory.cli.common import json_option, print_result
from backstory.lean.layout import find_home
from backstory.lean.pauses import Pauses


@click.command()
@json_option
def pause(as_json: bool) -> None:
    """Stop capturing sessions, in every project and bank.

    What is said until `backstory resume` is never remembered, not even by a later import. Briefs,
    recall and your own notes go on working.

    \b
    backstory pause
    """
    Pauses(find_home()).pause()
    told = "Capture is paused. Nothing said from now until `backstory resume` will be remembered."
    print_result({"paused": True}, as_json, told)


@click.command()
@json_option
def resume(as_json: bool) -> None:
    """Capture sessions again, from now on.

    \b
    backstory resume
    """
    pauses = Pauses(find_home())
    told = "Capture was not paused."
    if pauses.since() is not None:
        pauses.resume()
        told = "Capture is on again. What was said during the pause stays out."
    print_result({"paused": False}, as_json, told)
