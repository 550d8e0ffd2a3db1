"""The inbox: one file an event, named so that they sort in the order that they came."""

import json
import os
import time
from contextlib import suppress

import msgspec

from backstory.core.events import Event, Progress
from backstory.core.ids import gist_id
from backstory.core.redact import redact
from backstory.core.values import redact_within
from backstory.lean.files import names_in, read_file, read_json, remove, write_file
from backstory.lean.layout import Layout

_decoder = msgspec.json.Decoder(Event)


class Inbox:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout

    def add(self, event: Event) -> str:
        name = f"{time.time_ns():020}-{os.urandom(4).hex()}.json"
        write_file(self._pending(name), msgspec.json.encode(event), durable=True)
        return name

    def pending(self) -> list[str]:
        return names_in(self._layout.pending, ".json")

    def failed(self) -> list[str]:
        folder = self._layout.failed
        return [os.path.join(folder, name) for name in names_in(folder, ".json")]

    def read(self, name: str) -> Event:
        event: Event = _decoder.decode(read_file(self._pending(name)) or b"")
        if isinstance(event, Progress) and event.spool:
            copy = os.path.join(self._layout.spool, os.path.basename(event.spool[0]))
            spool = (copy, event.spool[1]) if os.path.exists(copy) else None
            return msgspec.structs.replace(event, spool=spool)
        return event

    def keep_failed(self, name: str, reason: str) -> None:
        text = (read_file(self._pending(name)) or b"").decode(errors="replace")
        event: object = text
        with suppress(ValueError, RecursionError):
            event = json.loads(text)
        report = {"reason": redact(reason), "event": redact_within(event)}
        write_file(os.path.join(self._layout.failed, name), json.dumps(report, indent=1).encode())

    def remove(self, name: str) -> None:
        spool = self._spool_of(name)
        remove(self._pending(name))
        if spool and spool not in map(self._spool_of, reversed(self.pending())):
            with suppress(PermissionError):  # on Windows, a hook has it open for a further event
                remove(os.path.join(self._layout.spool, spool))

    def erase(self, id: str) -> None:
        """Drop the failed events about a record or a session. Pending ones meet its tombstone."""
        for path in self.failed():
            event = read_json(path).get("event")
            named = set(_values(event, "id")) | set(map(gist_id, _values(event, "session_id")))
            if id in named:
                remove(path)

    def _spool_of(self, name: str) -> str | None:
        match read_json(self._pending(name)).get("spool"):
            case [str(spool), _]:
                return os.path.basename(spool)
        return None

    def _pending(self, name: str) -> str:
        return os.path.join(self._layout.pending, name)


def _values(event: object, key: str) -> list[str]:
    if not isinstance(event, dict):
        return []
    own = [event[key]] if isinstance(event.get(key), str) else []
    return own + [value for part in event.values() for value in _values(part, key)]
