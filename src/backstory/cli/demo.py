"""The demo command."""

import click

from backstory.cli import views
from backstory.cli.common import print_styled


@click.command()
def demo() -> None:
    """Show the whole job on a small example, in a scratch store."""
    show_example()


def show_example() -> None:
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
