"""Take another store's bundle into a bank: pair the projects, forget what it forgot, and merge."""

from collections.abc import Mapping, Sequence
from itertools import count as counter

from backstory.bank.access import Access, OnProgress
from backstory.bank.distilling import refresh_derived
from backstory.core.errors import InvalidInput
from backstory.core.events import Forget
from backstory.core.ids import gist_id
from backstory.core.records import REFRESHED_TYPES
from backstory.core.results.carrying import Merged
from backstory.core.sessions import Tombstone
from backstory.core.text import count
from backstory.lean.aliases import Aliases
from backstory.lean.checkout import Checkout
from backstory.lean.config import first_match
from backstory.normalize.forgetting import Toll, reckon
from backstory.normalize.merging import Arrivals, Base, Merger, pair, translated
from backstory.normalize.sieve import Sieve
from backstory.store import Store
from backstory.store.bundle import Bundle


class Reception:
    def __init__(self, access: Access, bundle: Bundle, paired: Mapping[str, str] | None) -> None:
        """`paired` are those `names` that are settled; None if the two stores have never met."""
        self._access, self._bundle = access, bundle
        held = access.read(lambda store: store.search.projects())
        if paired is None:  # on a copy, so that a refusal changes nothing and no lock is held
            self._pair(access.alias_table.aliases(), held, {})
            access.read(self._check_first_meeting, drain=False)
        with access.alias_table.changing_aliases() as aliases:
            self._pair(aliases, held, paired or {})
        self._excluded = {
            name
            for name in self.names.values()
            for folder in ("", *aliases.get(name, {}).get("folders", ()))
            if first_match(access.settings.exclude, name, Checkout(folder, folder))
        }
        self._new: list[Tombstone] = []
        self._toll = Toll()

    def _pair(self, aliases: Aliases, held: Sequence[str], paired: Mapping[str, str]) -> None:
        self.names = pair(self._bundle.projects(), aliases, held, paired)  # theirs -> ours
        self._tombstones = {t.id: translated(t, self.names) or t for t in self._bundle.tombstones()}

    def forget(self) -> bool:
        """Apply their tombstones, and say whether any was new. This comes before `merge`."""
        known = self._access.read(lambda store: set(store.tombstones()))
        self._new = [tombstone for id, tombstone in self._tombstones.items() if id not in known]
        if self._new:
            self._toll = self._access.read(lambda store: reckon(store, self._new))
            self._access.submit(Forget(tombstones=tuple(self._new)))
        return bool(self._new)

    def merge(
        self, files: Sequence[str], bases: dict[str, Base] | None, on_progress: OnProgress | None
    ) -> Merged:
        """Of the bundle's sessions and records, only those in `files`."""
        access, marks, done = self._access, set(self._bundle.marks()), counter(1)

        def on_step() -> None:
            if on_progress:
                on_progress("Merging", next(done), len(files))

        def merge(store: Store) -> Merged:
            arrivals = Arrivals(store, self._bundle, files, self.names)
            unseen = [t for id, t in store.tombstones().items() if id not in self._tombstones]
            arrivals.forget(unseen + self._new)
            return Merger(access.normalizer(store), arrivals, bases, self._excluded).run(
                marks, on_step
            )

        merged = access.read(merge)
        distilled = {
            id: old for id, (old, _) in self._toll.records.items() if old.type in REFRESHED_TYPES
        }
        refresh_derived(access, sorted({record.project for record in distilled.values()}))
        merged.tombstones, merged.forgotten = len(self._new), len(self._toll.ids - distilled.keys())
        return merged

    def _check_first_meeting(self, store: Store) -> None:
        """Starting afresh on one machine, long ago, must not wipe the history of a newcomer."""
        wide = {id: t for id, t in self._tombstones.items() if t.kind in ("project", "bank")}
        if not wide.keys() - store.tombstones().keys():
            return
        sieve = Sieve(wide, store.search.relatives)
        doomed = [
            session.project
            for session in store.sessions()
            if sieve.refuses(session) and gist_id(session.id) not in self._tombstones
        ]
        if doomed:
            raise InvalidInput(
                f"{self._bundle.where} has forgotten a whole project or bank, and would take "
                f"{count(len(doomed), 'session')} here that it never held, of "
                f"{', '.join(sorted(set(doomed)))}. Nothing was changed. Keep the two apart with "
                "--bank, or first run `backstory forget --project NAME` here too."
            )
