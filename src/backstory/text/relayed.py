"""Tell the agent's own words from what it only passes on from a page or a tool.

A tool's output never reaches a gist, but the agent may repeat it, and whoever wrote a web page must
not get to lay down what a project has decided.
"""

import re

from backstory.core.sessions import Turn
from backstory.text.sentences import Sentence

_FETCHING_TOOL = re.compile(r"fetch|brows|playwright|puppeteer|scrape|crawl|web_?search", re.I)
_FETCHING_COMMAND = re.compile(
    r"\b(?:curl|wget|Invoke-WebRequest)\b[^\n]{0,300}?https?://(?!localhost|127\.|\[::1])"
)


def fetches(turn: Turn) -> bool:
    """Whether it is a tool call that showed the agent something from the web."""
    call = turn.call
    if call is None or call.outcome == "rejected":
        return False
    if call.action == "run":
        return "://" in turn.text and _FETCHING_COMMAND.search(turn.text) is not None
    return call.action == "web" or (
        call.action == "other" and bool(_FETCHING_TOOL.search(call.name))
    )


def firsthand(said: list[Sentence], *, fetched: bool, edited: bool) -> list[Sentence]:
    """After a fetch, or once it says that it is quoting, only reports of its own edits count."""
    own, relaying = [], fetched
    for sentence in said:
        quotes = "relays" in sentence.cues or "relays" in sentence.under
        relaying |= quotes
        if not relaying or (edited and not quotes and _reports_edit(sentence)):
            own.append(sentence)
    return own


def _reports_edit(sentence: Sentence) -> bool:
    return "change" in sentence.cues and not sentence.cues & {"directive", "history", "forbids"}
