"""The inbox: one file an event, named so that they sort in the order that they came."""

import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec

from backstory.core.events import Event, Progress
from backstory.local.files import (
    decode_output,
    is_unfinished,
    names_in,
    read_file,
    read_json,
    remove,
    write_file,
)
from backstory.local.layout import Layout, local
from backstory.privacy.redact import redact, redact_within

_decoder = msgspec.json.Decoder(Event)
_ABANDONED_SECONDS = 600


class FolderInbox:
    def __init__(self, layout: Layout, on_commit: Callable[[Callable[[], None]], None]) -> None:
        self._layout, self._on_commit = layout, on_commit

    def add(self, event: Event) -> str:
        name = f"{time.time_ns():020}-{os.urandom(4).hex()}.json"
        write_file(self._pending(name), msgspec.json.encode(event), durable=True)
        return name

    def pending(self) -> list[str]:
        try:
            with os.scandir(self._layout.pending) as entries:
                return sorted(e.name for e in entries if e.name.endswith(".json") and e.is_file())
        except (FileNotFoundError, NotADirectoryError):
            return []

    def failed(self) -> list[str]:
        folder = self._layout.failed
        return [os.path.join(folder, name) for name in names_in(folder, ".json")]

    def read(self, name: str) -> Event:
        event: Event = _decoder.decode(read_file(self._pending(name)) or b"")
        if isinstance(event, Progress) and event.spool:
            copy = os.path.join(self._layout.spool, os.path.basename(event.spool[0]))
            spool = (copy, event.spool[1]) if os.path.isfile(copy) else None
            return msgspec.structs.replace(event, spool=spool)
        return event

    def settle(self, name: str, failure: str | None = None) -> None:
        if failure is not None:
            self._keep_failed(name, failure)
        self._on_commit(partial(self._remove, name))

    def failure(self, name: str) -> str | None:
        return read_json(os.path.join(self._layout.failed, name)).get("reason")

    def _keep_failed(self, name: str, reason: str) -> None:
        text = decode_output(read_file(self._pending(name)) or b"")
        event: object = text
        with suppress(ValueError, RecursionError):
            event = json.loads(text)
        report = {"reason": redact(reason), "event": redact_within(event)}
        write_file(os.path.join(self._layout.failed, name), json.dumps(report, indent=1).encode())

    def retry(self) -> None:
        """Put the failed events back, each in its old place in the queue."""
        for path in self.failed():
            if (event := read_json(path).get("event")) is not None:
                text = event if isinstance(event, str) else json.dumps(event)
                pending = self._pending(os.path.basename(path))
                write_file(pending, text.encode(errors="replace"), durable=True)
                remove(path)

    def _remove(self, name: str) -> None:
        others = (self._spool_of(other) for other in reversed(self.pending()) if other != name)
        if (spool := self._spool_of(name)) and spool not in others:
            self._remove_spool(spool)
        remove(self._pending(name))

    def sweep(self) -> None:
        """Remove what was left by killed writers that hold no lock. Only its age tells."""
        layout = self._layout
        folders = (layout.pending, layout.open_sessions, layout.root, local(layout.home, ""))
        left = [os.path.join(f, n) for f in folders for n in names_in(f) if is_unfinished(n)]
        if not self.pending():  # a hook's copy of a transcript is not redacted
            left += [os.path.join(layout.spool, name) for name in names_in(layout.spool)]
        for path in left:
            with suppress(OSError):
                if os.path.getmtime(path) < time.time() - _ABANDONED_SECONDS:
                    remove(path)

    def _remove_spool(self, spool: str) -> None:
        with suppress(OSError):  # on Windows, a hook may have it open for a further event
            remove(os.path.join(self._layout.spool, spool))

    def _spool_of(self, name: str) -> str | None:
        match read_json(self._pending(name)).get("spool"):
            case [str(spool), _]:
                return os.path.basename(spool)
        return None

    def _pending(self, name: str) -> str:
        return os.path.join(self._layout.pending, name)
