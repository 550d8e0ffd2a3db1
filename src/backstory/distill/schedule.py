"""When distillation is due: after enough new gists, or after any change and enough time."""

from datetime import datetime

import msgspec
from msgspec import Struct

from backstory.core.filters import Filter
from backstory.store import Store

GISTS = 5
SECONDS = 6 * 3600


class _Seen(Struct):
    gists: int = 0
    newest: float = 0
    at: float = 0


def is_due(store: Store, project: str, now: datetime) -> bool:
    last, seen = _last(store, project), _seen(store, project, now)
    if seen.gists < 2 or (seen.gists, seen.newest) == (last.gists, last.newest):
        return False
    return seen.gists - last.gists >= GISTS or seen.at - last.at >= SECONDS


def note_run(store: Store, project: str, now: datetime) -> None:
    last, seen = _last(store, project), _seen(store, project, now)
    if (seen.gists, seen.newest) != (last.gists, last.newest):
        store.put_state("schedule", project, msgspec.json.encode(seen))


def _seen(store: Store, project: str, now: datetime) -> _Seen:
    latest = store.records(Filter(projects=(project,), types=("gist", "note")), 1)
    newest = latest[0].latest_at.timestamp() if latest else 0
    return _Seen(store.search.counts(project).get("gist", 0), newest, now.timestamp())


def _last(store: Store, project: str) -> _Seen:
    try:
        return msgspec.json.decode(store.state("schedule", project) or b"", type=_Seen)
    except ValueError:
        return _Seen()
