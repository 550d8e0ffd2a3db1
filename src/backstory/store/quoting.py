"""Tell whether a piece of a store's side data may quote what is being forgotten."""

import json
from collections.abc import Callable, Collection
from contextlib import suppress

from backstory.core.ids import gist_id
from backstory.core.nested import strings_within
from backstory.local.files import decode_output


def quotes(data: bytes, ids: Collection[str], holds: Callable[[str], bool]) -> bool:
    """Whether JSON or text names one of the ids, or has a string that `holds` something."""
    content: object = decode_output(data)
    with suppress(ValueError, RecursionError):
        content = json.loads(str(content))
    return any(
        text.partition(":")[0] in ids or gist_id(text) in ids or holds(text)
        for text in set(strings_within(content))
    )
