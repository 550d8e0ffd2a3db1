"""Say when a hit names a file that its repository no longer has."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace

from backstory.core.recall_results import MemoryHit
from backstory.core.strings import count
from backstory.home.bank import Bank
from backstory.store import Reader

_FILE = re.compile(r"(?<![\w./:-])(?:[\w.-]+/)*[\w-]{2,}[\w.-]*\.[a-z]{1,5}\b(?![(/])")
_REMARKS = 3


def with_staleness(bank: Bank, store: Reader, hits: Sequence[MemoryHit]) -> list[MemoryHit]:
    if bank.caller.is_remote:  # it would tell whoever words a memory which files this machine has
        return list(hits)
    remarked = list(hits)
    for project in {hit.project for hit in hits}:
        if not (folders := bank.projects.folders(project)):
            continue

        def exists(path: str, folders: list[str] = folders) -> bool:
            return any(os.path.exists(os.path.join(folder, path)) for folder in folders)

        named = {
            place: [name for name in dict.fromkeys(_FILE.findall(hit.text)) if not exists(name)]
            for place, hit in enumerate(hits)
            if hit.project == project
        }
        if not any(named.values()):
            continue
        gone = bank.projects.removals(folders[0], min(hits[place].occurred_at for place in named))
        for place, names in named.items():
            missing = []
            for name in names:
                paths = {*gone, *store.search.edited_paths(project, name.rpartition("/")[2])}
                paths = {p for p in paths if f"/{p}".endswith(f"/{name}") and not os.path.isabs(p)}
                if paths and not any(map(exists, paths)):
                    missing.append(min(paths))
            hit = remarked[place]
            remarked[place] = replace(hit, remarks=[*hit.remarks, *_remarks(missing, gone)])
    return remarked


def _remarks(missing: list[str], gone: dict[str, str]) -> list[str]:
    remarks = [_fate(path, gone) for path in missing if path in gone][:_REMARKS]
    # Not yet committed, or on another branch, or git was not asked.
    if unsure := [path for path in dict.fromkeys(missing) if path not in gone]:
        more = f"and {count(len(unsure) - 1, 'other file')} are" if unsure[1:] else "is"
        remarks.append(
            f"Stale? {unsure[0]} {more} no longer in the working tree: "
            "deleted, renamed or on a branch."
        )
    return remarks


def _fate(path: str, gone: dict[str, str]) -> str:
    now, steps = gone[path], 0
    while now in gone and (steps := steps + 1) < len(gone):
        now = gone[now]
    return f"Stale: {path} has since been {f'renamed to {now}' if now else 'deleted'}."
