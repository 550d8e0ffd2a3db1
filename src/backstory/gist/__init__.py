"""Writes a session's gist by rules alone: sentences quoted from it, with who said them and when."""

from backstory.gist.artefacts import TRUNKS, is_edit, is_supporting
from backstory.gist.cues import cues_of
from backstory.gist.draft import Draft, advance, compose
from backstory.gist.hearsay import fetches, firsthand
from backstory.gist.lines import (
    AWAITING,
    FAILED,
    OVERTAKEN,
    UNCOMMITTED,
    UNSTARTED,
    Gist,
    Line,
    quoted_in,
)
from backstory.gist.sentences import Sentence, sentences
from backstory.gist.subject import plan_heading
from backstory.gist.threads import TYPED, check_kinds
from backstory.gist.topics import overlap, topic
from backstory.gist.weights import weigh

__all__ = [
    "AWAITING",
    "FAILED",
    "OVERTAKEN",
    "TRUNKS",
    "TYPED",
    "UNCOMMITTED",
    "UNSTARTED",
    "Draft",
    "Gist",
    "Line",
    "Sentence",
    "advance",
    "check_kinds",
    "compose",
    "cues_of",
    "fetches",
    "firsthand",
    "is_edit",
    "is_supporting",
    "overlap",
    "plan_heading",
    "quoted_in",
    "sentences",
    "topic",
    "weigh",
]
