"""Read a session around one of its tool calls: what fixed an error, and why a file was changed."""

import re
from itertools import islice

from backstory.core.sessions import Turn
from backstory.core.strings import one_line
from backstory.store import Store

_REACH = 80  # turns
_MESSAGES = 4  # after these, the talk has moved on
_QUOTE_CHARS = 300
_REQUEST_CHARS = 25  # a shorter prompt, such as "yes, do it", does not say why
_EXPLAINS = re.compile(r"\b(?:fix|because|cause|issue|problem|need|missing|instead)", re.IGNORECASE)


def fix_of(store: Store, id: str, failed: int) -> Turn | None:
    """What the agent said about a failed command, between then and its answer once it passed."""
    turns = islice(store.turns(id, failed - 1), _REACH)
    command = _program(next(turns).text)
    said: list[Turn] = []
    passed = False
    for turn in turns:
        if turn.call:
            passed |= turn.call.outcome == "ok" and _program(turn.text) == command
        elif turn.role == "assistant" and turn.text and turn.via is None:
            said.append(turn)
            if passed:
                break
        elif turn.role == "user" and said:
            break
    # Of those that explain something, the fullest: the others tend to be guesses on the way.
    explaining = [turn for turn in said[:_MESSAGES] if _EXPLAINS.search(turn.text)]
    return max(explaining or said[:_MESSAGES], key=lambda turn: len(turn.text), default=None)


def _program(command: str) -> list[str]:
    """Enough of a command to know it again when it is run with other options."""
    return re.sub(r"^cd \S+ *(?:&&|;) *", "", command).split()[:2]


def reason_for_edit(store: Store, id: str, edit: int, file: str) -> str:
    """The request before the edit, and what the agent said of the file, or else last, after it."""
    turns = list(islice(store.turns(id, max(edit - 2 * _REACH, 0)), 3 * _REACH))
    asked = [t for t in turns if t.number < edit and t.role == "user" and t.text]
    asked = [t for t in asked if len(t.text) >= _REQUEST_CHARS] or asked
    answers: list[Turn] = []
    for turn in turns:
        if turn.number > edit and turn.role == "user" and answers:
            break
        if turn.number > edit and turn.role == "assistant" and turn.via is None:
            answers.append(turn)
    lines = [f"Changed {file} [t{edit}]"]
    if asked:
        lines.append(f'You: "{one_line(asked[-1].text, _QUOTE_CHARS)}" [t{asked[-1].number}]')
    if answers:
        text = answers[-1].text
        naming = re.search(rf"(?m)^.*{re.escape(file.rpartition('/')[2])}.*\s*.*", text)
        quote = one_line(naming[0] if naming else text, _QUOTE_CHARS)
        lines.append(f'Agent: "{quote}" [t{answers[-1].number}]')
    return "\n".join(lines)
