"""The files of a folder store that may still quote what was forgotten."""

import os
from collections.abc import Callable, Collection
from contextlib import suppress

from backstory.core.nested import strings_within
from backstory.local import files
from backstory.local.aliases import ALIASES_FILE
from backstory.local.layout import GLOBAL, Layout, kept, name_of_folder
from backstory.store.base import quotes
from backstory.store.folder.record_files import walk


def remove_traces(layout: Layout, ids: Collection[str], holds: Callable[[str], bool]) -> set[str]:
    """Returns the projects that lost their brief cache."""
    projects = set()
    kinds = (layout.bookmarks, layout.drafts, layout.session_facts, layout.briefs, layout.failed)
    for path in (path for folder in (*kinds, layout.open_sessions) for path in _paths(folder)):
        name = os.path.basename(path)
        # What was given may quote a note under the id that it had before it was moved, and the
        # prepared observations hold the stems of words.
        is_named = name.endswith((".last", ".observations")) or name.partition(".")[0] in ids
        if is_named or quotes(files.read_file(path) or b"", ids, holds):
            if os.path.dirname(path) == layout.briefs and name.endswith((".json", ".observations")):
                projects.add(name_of_folder(name.rpartition(".")[0]))
            files.remove(path)
    # A pending event meets the tombstones, and takes its copy of the transcript along.
    events = map(files.read_json, _paths(layout.pending))
    awaited = {text for event in events for text in strings_within(event.get("spool"))}
    for name in set(files.names_in(layout.spool)) - awaited:
        with suppress(OSError):  # on Windows, a hook may have it open
            files.remove(os.path.join(layout.spool, name))
    return projects


def files_holding(layout: Layout, holds: Callable[[str], bool]) -> list[str]:
    """By their bytes or their names, so also what is no record: a comment, a copy, a backup."""
    tops = (layout.projects, layout.record_folders(GLOBAL)[-1], layout.processed)
    paths = [os.path.join(at, n) for top in tops for at, _, names in os.walk(top) for n in names]
    paths = list({*paths, *(entry.path for entry in walk(list(tops)))})  # and beyond links
    found = []
    for path in filter(os.path.isfile, (*sorted(paths), kept(layout.home, ALIASES_FILE))):
        with suppress(OSError):
            name, text = os.path.basename(path), files.read_file(path) or b""
            if holds(name) or holds(name.replace("-", " ")) or holds(files.decode(text, "replace")):
                found.append(path)
    return found


def _paths(folder: str) -> list[str]:
    return [os.path.join(folder, name) for name in files.names_in(folder)]
