"""Read a session around one of its tool calls: what fixed an error, and why a file was changed."""

import re
from itertools import islice

from backstory.core.bullets import Bullet
from backstory.core.sessions import Turn
from backstory.core.strings import one_line
from backstory.store import Reader
from backstory.text.commands import runs_again
from backstory.text.exchanges import walk

_REACH = 80  # turns
_MESSAGES = 4  # after these, the talk has moved on
_QUOTE_CHARS = 300
_REQUEST_CHARS = 25  # a shorter prompt, such as "yes, do it", does not say why
_EXPLAINS = re.compile(r"\b(?:fix|because|cause|issue|problem|need|missing|instead)", re.IGNORECASE)


def fix_of(store: Reader, id: str, failed: int) -> Turn | None:
    """What the agent said about a failed command, between then and its answer once it passed."""
    turns = islice(store.turns(id, failed - 1), _REACH)
    command = next(turns).text
    said: list[Turn] = []
    passed = False
    for step in walk(turns):
        turn = step.turn
        if turn.call:
            passed |= turn.call.outcome == "ok" and runs_again(command, turn.text)
        elif step.kind in ("remark", "answer") and turn.text:
            said.append(turn)
            if passed:
                break
        elif step.by_person and said:
            break
    # Of those that explain something, the fullest: the others tend to be guesses on the way.
    explaining = [turn for turn in said[:_MESSAGES] if _EXPLAINS.search(turn.text)]
    return max(explaining or said[:_MESSAGES], key=lambda turn: len(turn.text), default=None)


def reason_for_edit(store: Reader, id: str, edit: int, file: str) -> str:
    """The request before the edit, and what the agent said of the file, or else last, after it."""
    asked: list[Turn] = []
    answer = None
    for step in walk(islice(store.turns(id, max(edit - 2 * _REACH, 0)), 3 * _REACH)):
        if step.turn.number < edit:
            if step.by_person and step.turn.text:
                asked.append(step.turn)
        elif step.by_person and answer:
            break
        elif step.kind in ("remark", "answer"):
            answer = step.turn
    lines = [Bullet.citing(f"Changed {file}", edit)]
    if asked := [turn for turn in asked if len(turn.text) >= _REQUEST_CHARS] or asked:
        request = one_line(asked[-1].text, _QUOTE_CHARS)
        lines.append(Bullet.quoting("You", request, asked[-1].number))
    if answer:
        naming = re.search(rf"(?m)^.*{re.escape(file.rpartition('/')[2])}.*\s*.*", answer.text)
        quote = one_line(naming[0] if naming else answer.text, _QUOTE_CHARS)
        lines.append(Bullet.quoting("Agent", quote, answer.number))
    return "\n".join(map(str, lines))
