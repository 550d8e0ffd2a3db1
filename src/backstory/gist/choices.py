"""What the person chose: in a client's form, or by accepting what the agent proposed."""

import re

from msgspec import Struct

from backstory.core.sessions import Turn
from backstory.gist.decisions import Quote, shape
from backstory.text.cues import cues_of
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import length, substance

_OPTION = re.compile(r"(?:option|approach) ([1-4a-d])\b", re.IGNORECASE)
_PICK = re.compile(r"(?:[\w',]+ ){0,4}([1-4]|[A-D])[.!]?")
_RECOMMENDED = re.compile(r" ?[(（](?:Recommended|推奨|推荐|추천)[)）]$")
_ASSENT = 4  # words; a longer reply has a reservation, or moves on


class Proposals(Struct):
    """Those of the latest answer."""

    turn: int = 0
    advice: str = ""  # what a plain "yes" accepts
    options: dict[str, str] = {}  # what "2" or "go with B" picks

    def accepted(self, reply: str) -> list[Quote]:
        if pick := _PICK.fullmatch(reply[:60]):
            words = self.options.get(pick[1].lower(), "")
        else:
            plain = length(reply) <= _ASSENT and "?" not in reply
            words = self.advice if plain and "assent" in cues_of(reply[:60]) else ""
        return [Quote("Agreed", words, self.turn, ["chosen", *shape(words)])] if words else []


def proposals(said: list[Sentence], turn: int) -> Proposals:
    found = Proposals(turn)
    for sentence in said:
        text = sentence.text
        option = _OPTION.match(text) or _OPTION.match(sentence.lead)
        is_numbered = sentence.marker in ("1.", "2.", "3.", "4.") and said[-1].question
        if not (option or is_numbered or "proposal" in sentence.cues):
            continue
        if not sentence.quotable or substance(text) < 3 or "refers" in sentence.cues:
            continue
        if "errand" in cues_of(text.replace("`", "")):
            continue
        announces = "narration" in sentence.cues and "choice" not in sentence.cues
        if (
            "proposal" in sentence.cues
            and not announces
            and not (sentence.question and " or " in text)
        ):
            found.advice = max(found.advice, text, key=len)
        if option:
            whole = text if option.string == text else sentence.with_lead
            found.options.setdefault(option[1].lower(), whole[:LONGEST])
        elif is_numbered:
            found.options.setdefault(sentence.marker[0], text)
    return found


def picks(form: Turn, reply: Turn) -> list[Quote]:
    """A client's form has a line for each question, with its choices in brackets."""
    questions, answers = form.text.splitlines(), reply.text.splitlines()
    # Codex may give the answers in another order.
    moved = any(a not in q and a in form.text for q, a in zip(questions, answers, strict=False))
    if moved or len(questions) != len(answers):  # so there is no telling which is to which
        return []
    found = []
    for asked, answer in zip(questions[:4], answers, strict=False):
        question = " ".join(re.split(r"(?<=[?？]) \(", asked)[0].split())
        answer = " ".join(_RECOMMENDED.sub("", answer).split())
        both = f"{question} {answer}"
        if question and answer and len(both) < LONGEST and "errand" not in cues_of(both):
            label, features = f'You, to "{question}"', ["chosen", *shape(both)]
            found.append(Quote(label, answer, reply.number, features, form.number))
    return found
