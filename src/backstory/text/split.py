"""Cut any text at the ends of its sentences."""

import re
from itertools import pairwise

# It opens with plain characters, since a pattern is then tried only where one stands.
_CODE_OR_STOP = re.compile(
    r"""[`".!?。！？\n] (?:
      (?<=`) [^`\n]*` | (?<=") [^"\n]{0,120}[^".!?\n]"  # a stop inside either ends nothing
    | ( (?<=[.!?]) (?<!e\.g\.) (?<!i\.e\.) (?<!vs\.) (?<!etc\.) (?<!\.\.) (?<!^\d\.) ["')*]* [ ]
      | (?<=[。！？\n]) ))""",
    re.VERBOSE | re.MULTILINE,
)


def split(text: str) -> list[str]:
    """Its sentences and lines as they stand, so that joined they are the text again."""
    stops = [stop.end() for stop in _CODE_OR_STOP.finditer(text) if stop.lastindex]
    if not stops:
        return [text]
    return [text[start:end] for start, end in pairwise([0, *stops, len(text)])]
