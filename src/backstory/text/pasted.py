"""Tell what a person typed from what they pasted, which may be anybody's words."""

import re

from backstory.text.exchanges import TYPED

_FENCED = re.compile(
    r"^[ \t]*(```|~~~).*?(?:^[ \t]*\1|\Z)|^[ \t]*>[^\n]*", re.DOTALL | re.MULTILINE
)
# A line that ends with a colon hands over to other words, unless a list of the person's follows.
_HANDING_OVER = re.compile(r"[:：][ \t]*\n(?!\s*(?:[-*•・]|\d+[.)]) ?\S)")


def typed_and_pasted(message: str, most: int = TYPED) -> tuple[str, str]:
    """Of a message that is longer than `most`, only the first line was surely typed."""
    blocks = [found[0] for found in _FENCED.finditer(message)]
    prose = _FENCED.sub("", message).strip()
    end = found.end() if (found := _HANDING_OVER.search(prose)) else len(prose)
    if end > most:
        line = len(prose.partition("\n")[0])
        end = line if line <= most else 0
    return prose[:end].strip(), "\n".join([prose[end:], *blocks]).strip()
