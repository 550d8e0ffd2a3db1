"""Bring a bank of format 1 up to format 2, in either back end.

A step runs under the writer's lock, and the format is raised only after the last one. So a step
must be safe to run again, wherever it was cut short. To add one, write a function of the store,
list it in STEPS, and describe it in CHANGELOG.md.
"""

import os
from datetime import timedelta

from msgspec.structs import replace

from backstory.core.filters import EVERY, Filter
from backstory.core.ids import Address, digest, gist_id
from backstory.core.records import DERIVED_TYPES
from backstory.core.sessions import Origin
from backstory.local.files import rename
from backstory.local.layout import GLOBAL, HOME_FOLDER, KEPT_FILES, Layout, kept
from backstory.local.repository import read_checkout
from backstory.privacy.tombstones import is_for, salted
from backstory.store.base import Store


def _move_home_sessions(store: Store) -> None:
    """They were in `global`, and so reached every project. What was made from them goes along."""
    moved = set()
    for session in list(store.sessions()):
        gist = store.record(id := gist_id(session.id))
        if session.project == GLOBAL and _ran_outside_projects(session.origin):
            if gist and gist.project == GLOBAL:
                store.put_record(replace(gist, project=HOME_FOLDER))
            store.append(session := replace(session, project=HOME_FOLDER), ())
        if session.project == HOME_FOLDER:
            moved.add(id)

    derived = store.records(Filter(projects=(GLOBAL,), types=DERIVED_TYPES), EVERY)
    moved.update(r.id for r in store.records(Filter(projects=(HOME_FOLDER,)), EVERY))
    while due := [r for r in derived if any(Address.parse(s).base in moved for s in r.sources)]:
        for record in due:
            rule = store.statuses().rules.get(record.id)
            if rule and rule.change == "accepted" and not rule.by:  # it was accepted for all
                later = rule.at + timedelta(microseconds=1)
                store.add_status_change(replace(rule, by=GLOBAL, at=later))
            store.put_record(replace(record, project=HOME_FOLDER))
            moved.add(record.id)
        derived = [record for record in derived if record.id not in moved]


def _ran_outside_projects(origin: Origin) -> bool:
    """A program's conversation, a chat or a repository's session was put in `global` on purpose."""
    if origin.folder:
        return not read_checkout(origin.folder).fingerprint
    return origin.client is not None and not origin.is_chat


def _keep_home_sessions_forgotten(store: Store) -> None:
    """Forgetting `global` covered them, and an import would now put them elsewhere."""
    for tombstone in list(store.tombstones().values()):
        if tombstone.kind == "project" and is_for(tombstone, GLOBAL):
            id = f"x{digest(tombstone.id, HOME_FOLDER)}"  # the same on every machine
            store.erase(replace(tombstone, id=id, digest=salted(id, HOME_FOLDER)))


# These also run after an export or a remote of format 1 has been merged into a newer bank.
MERGE_STEPS = (_move_home_sessions,)
STEPS = (*MERGE_STEPS, _keep_home_sessions_forgotten)


def move_kept_files(layout: Layout) -> None:
    """Out of `local`, so that deleting that loses nothing. Only a folder has them."""
    for folder in (layout.home, layout.root):
        for name in KEPT_FILES:
            if (found := kept(folder, name)) != (path := os.path.join(folder, name)):
                rename(found, path)
