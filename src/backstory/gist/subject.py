"""How a session began, and the first words in it that could name it."""

import re

from msgspec import Struct

from backstory.core.sessions import Turn
from backstory.core.strings import one_line
from backstory.gist.lines import Line
from backstory.gist.phrasing import core, is_particular, is_vague, tidy
from backstory.text.sentences import Sentence
from backstory.text.topics import topic, vocabulary

_OPENING, _PLAN_OPENING = 300, 160
_HEADING = re.compile(r"^#{1,2} +(?:(?:implementation )?plan(?::| -) )?(.+)", re.I | re.M)
_ASK = re.compile(
    r"\b(?:let'?s|(?:can|could) (?:you|we)|please|i(?:'d like| want) to|we should) ", re.I
)
_BARE_COMMAND = re.compile(r"/[\w:-]{1,50}(?: #?\d{1,9})?")
_SMALL_TALK = vocabulary(
    """ok okay k yes yeah yep no nope sure continue go on ahead proceed resume please thanks thank
    you hi hey hello there good morning afternoon evening bye great cool nice do it that let s and
    exit quit clear"""
)


def plan_heading(plan: str) -> str:
    heading = _HEADING.search(plan[:2000])
    return (
        one_line(heading[1], _PLAN_OPENING) if heading and is_particular(heading[1][:200]) else ""
    )


class Subject(Struct):
    """The first of each thing that can name a session."""

    opening: Line | None = None
    bare: bool = False  # the opening is only a command or a greeting so far
    plan: str = ""
    request: str = ""  # the first that names something in particular
    late: bool = False  # whether that came after the opening, and so may be a side matter
    vague: str = ""  # the first words of any kind, as a last resort

    def hear(self, turn: Turn, said: list[Sentence]) -> None:
        text = turn.text.strip()
        if self.opening and turn.number <= 3 and text.startswith(self.opening.text[1:-1]):
            self.opening, self.request, self.vague = None, "", ""  # sent too soon, and typed again
        if not self.request and turn.via != "plan":
            self.request, self.late = _request(said), bool(self.vague)
        bare = _is_small_talk(text) or bool(_BARE_COMMAND.fullmatch(text))
        if self.opening is None:
            self.opening, self.bare = Line(f'"{_opening(turn)}"', turn.number), bare
        elif self.bare and not bare and turn.via != "answer" and topic(text[:_OPENING]):
            both = f'{self.opening.text}, then "{_opening(turn)}"'
            self.opening, self.bare = Line(both, self.opening.turn), False
        if not self.vague and not _is_small_talk(text):
            self.vague = core(text) or tidy(text)

    def read_plan(self, text: str) -> None:
        self.plan = self.plan or plan_heading(text)


def _request(said: list[Sentence]) -> str:
    named = {s.text: short for s in said[:4] if is_particular(short := core(s.text))}
    # What is asked for says more than the story that leads up to it.
    asks = [core(text[ask.end() :]) for text in named if (ask := _ASK.search(text))]
    clear = (ask for ask in asks if is_particular(ask) and not is_vague(ask))
    return next(clear, next(iter(named.values()), ""))


def _is_small_talk(text: str) -> bool:
    return len(text) < 60 and _SMALL_TALK.issuperset(re.findall(r"\w+", text.lower()))


def _opening(turn: Turn) -> str:
    if turn.via == "plan" and (heading := _HEADING.search(turn.text[:2000])):
        return one_line(turn.text[: heading.end()], _PLAN_OPENING)
    return one_line(turn.text, _OPENING)
