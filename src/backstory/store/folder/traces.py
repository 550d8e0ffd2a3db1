"""Remove the side files of a folder store that may quote what was forgotten."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from backstory.core.nested import strings_within
from backstory.lean import files
from backstory.lean.layout import GLOBAL, Layout
from backstory.store.quoting import quotes


def remove_traces(layout: Layout, ids: Collection[str], holds: Callable[[str], bool]) -> set[str]:
    """Returns the projects that lost their fragments."""
    projects = set()
    kinds = (layout.bookmarks, layout.drafts, layout.gleanings, layout.briefs, layout.failed)
    for path in (path for folder in (*kinds, layout.open_sessions) for path in _paths(folder)):
        name = os.path.basename(path)
        # A brief that was given may quote a note under the id that it had before it was moved.
        is_named = name.endswith(".last") or name.partition(".")[0] in ids
        if is_named or quotes(files.read_file(path) or b"", ids, holds):
            if os.path.dirname(path) == layout.briefs:
                projects.add(files.read_json(path).get("project", GLOBAL))
            files.remove(path)
    # A pending event meets the tombstones, and takes its copy of the transcript along.
    events = map(files.read_json, _paths(layout.pending))
    awaited = {text for event in events for text in strings_within(event.get("spool"))}
    for name in set(files.names_in(layout.spool)) - awaited:
        with suppress(OSError):  # on Windows, a hook may have it open
            files.remove(os.path.join(layout.spool, name))
    return projects


def _paths(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in files.names_in(folder)]
