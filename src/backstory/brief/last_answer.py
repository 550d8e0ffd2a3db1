"""What a session's last answer says beyond its gist. Whoever goes on needs most of it."""

from backstory.core.bullets import Bullet
from backstory.core.ids import Address
from backstory.core.strings import shorten
from backstory.store import Current, Store
from backstory.text.exchanges import firsthand, walk
from backstory.text.sentences import sentences

_TURNS = 300  # among which its prompt must be, or nothing shows what the agent has read since
_CHARS = 900


def rest_of_last_answer(store: Store, id: str) -> Bullet | None:
    gist = store.record(id)  # with its closed threads, which must not come back
    if gist is None or gist.seal is None or gist.learned or gist.is_edited:
        return None
    steps = list(walk(Current(store).turns(id, max(gist.seal.turns - _TURNS, 0))))
    if not any(step.by_person for step in steps) or (last := steps[-1]).kind != "answer":
        return None
    if last.since.recalled:
        return None
    words, adjoins = "", False
    for sentence in firsthand(sentences(last.turn.text), last.since):
        is_new = sentence.text[:60] not in gist.body
        if is_kept := is_new and sentence.cues.isdisjoint(("narration", "offer")):
            words += (" " if adjoins and not sentence.gap else " … ") + sentence.text
        adjoins = is_kept
    if len(words) < 40:
        return None
    source = Address(id, last.turn.number)
    return Bullet.quoting("More of the last answer", shorten(words.lstrip(" …"), _CHARS), source)
