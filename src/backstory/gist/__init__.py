"""Writes a session's gist by rules alone: sentences quoted from it, with who said them and when."""

from backstory.gist.artefacts import is_edit
from backstory.gist.cues import cues_of
from backstory.gist.draft import Draft, advance, compose
from backstory.gist.lines import Gist, Line
from backstory.gist.sentences import Sentence, sentences
from backstory.gist.threads import TYPED
from backstory.gist.topics import overlap, topic
from backstory.gist.weights import weigh

__all__ = [
    "TYPED",
    "Draft",
    "Gist",
    "Line",
    "Sentence",
    "advance",
    "compose",
    "cues_of",
    "is_edit",
    "overlap",
    "sentences",
    "topic",
    "weigh",
]
