"""Fill in missing vectors. It is slow work, so it holds up no other writer."""

from collections.abc import Callable

from backstory.core.scope import Filter
from backstory.embed import Embedder
from backstory.store import Store

_PASSAGES_PER_BATCH = 256


def fill(
    store: Store,
    embedder: Embedder,
    where: Filter,
    limit: int | None,
    on_progress: Callable[[int, int], None] | None,
) -> None:
    files = embedder.files()
    missing = store.vectors(files.key).missing(where)[:limit] if files else []
    if not missing or (encoder := embedder.encoder()) is None:
        return
    for start in range(0, len(missing), _PASSAGES_PER_BATCH):
        found = store.search.passages(missing[start : start + _PASSAGES_PER_BATCH])
        if digests := {id: p.digest for id, p in found.items() if p.digest is not None}:
            vectors = encoder.encode_all([found[id].whole for id in digests])
            store.vectors(encoder.key).add(digests, vectors)
        if on_progress:
            on_progress(min(start + _PASSAGES_PER_BATCH, len(missing)), len(missing))
