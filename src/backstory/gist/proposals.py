"""What the agent has put to the person, and which of it the next message accepts."""

import re

from msgspec import Struct

from backstory.gist.lines import Quote
from backstory.text.cues import cues_of
from backstory.text.sentences import LONGEST, Sentence
from backstory.text.topics import topic

_OPTION = re.compile(r"(?:option|approach) ([1-4a-d])\b", re.IGNORECASE)
_PICK = re.compile(
    r"(?:\w+,? )?(?:(?:let'?s )?(?:do|go with|go for|use|try|implement) )?(?:options? )?"
    r"([1-4a-d])(?:[.!]|, \D|$| please)",
    re.IGNORECASE,
)
_RESERVATION = re.compile(r"\?|\b(?:but|however|instead|wait|not|don'?t|no)\b", re.IGNORECASE)
_PICKED = 240  # characters of a question and its answer
_BARE = 60  # characters; "ok" before a longer message only acknowledges


class Proposals(Struct):
    """Those of the latest answer."""

    advice: Quote | None = None  # what a plain "yes" accepts
    options: dict[str, Quote] = {}  # what "2" or "go with B" picks

    def accepted(self, reply: str) -> Quote | None:
        if pick := _PICK.match(reply):
            return None if " but " in reply[:_BARE] else self.options.get(pick[1].lower())
        if "assent" not in cues_of(reply[:_BARE]) or _RESERVATION.search(reply[:200]):
            return None
        # "ok, now add a changelog" moves on; it accepts nothing.
        if self.advice and (len(topic(reply[:200]) - topic(self.advice.text)) < 2 or _yes(reply)):
            return self.advice
        return None


def proposals(said: list[Sentence], turn: int) -> Proposals:
    found = Proposals()
    for sentence in said:
        cues, text = sentence.cues, sentence.text
        if "proposal" in cues and sentence.quotable and not cues & {"errand", "refers"}:
            weight = (
                2
                + min(len(topic(text)), 9) * 0.35
                - sentence.question
                - bool(cues & {"chore", "tests"})
            )
            either = sentence.question and " or " in text
            if not either and weight >= (found.advice.weight if found.advice else 0):
                found.advice = Quote("Agreed", text, turn, weight)
        if "errand" in cues or ("option" not in cues and "option" not in sentence.under):
            continue
        if option := _OPTION.match(text):
            name = option[1]
        elif option := _OPTION.match(sentence.lead):
            name, text = option[1], f"{sentence.lead.rstrip(':')}: {text}"
        elif sentence.marker in ("1.", "2.", "3.", "4."):
            name = sentence.marker[0]
        else:
            continue
        if len(text) <= LONGEST and len(topic(text)) > 3 and len(found.options) < 4:
            found.options.setdefault(name.lower(), Quote("Agreed", text, turn, 4.5))
    return found


def picks(questions: str, answers: str, turn: int) -> list[Quote]:
    """What the person chose in a client's form, which has a line for each question."""
    found = []
    for asked, answer in zip(questions.splitlines()[:4], answers.splitlines(), strict=False):
        question, _, choices = asked.partition("? (")
        answer = answer.removesuffix(" (Recommended)")
        routine = cues_of(f"{question} {answer[:80]}") & {"errand", "chore", "agenda", "momentary"}
        if answer and answer in choices and len(question + answer) < _PICKED and not routine:
            text = " ".join(f"{question}? … {answer}".split())
            found.append(Quote("Asked, and you chose", text, turn, 4.5, "rule"))
    return found


def _yes(reply: str) -> bool:
    return reply.lower().startswith(("ye", "yup", "sure", "agreed", "go ahead", "do it"))
