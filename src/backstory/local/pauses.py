"""When capture was paused.

A client goes on writing its transcript meanwhile, so each pause is kept for good. It is an empty
file named `START-END`, in milliseconds and with no end while it lasts: nothing that can be damaged.
"""

import os
import time

from backstory.local.files import names_in, write_file
from backstory.local.layout import tag

_UNENDED = float("inf")


class Pauses:
    def __init__(self, home: str) -> None:
        self._folder = os.path.join(home, "pauses")

    def spans(self) -> list[tuple[float, float]]:
        """Each pause's start and end, in seconds since 1970."""
        bounds = (name.partition("-") for name in names_in(self._folder))
        return [
            (int(start) / 1000, int(end) / 1000 if end.isdecimal() else _UNENDED)
            for start, _, end in bounds
            if start.isdecimal()
        ]

    def since(self) -> float | None:
        """When the present pause began, if there is one."""
        return min((start for start, end in self.spans() if end == _UNENDED), default=None)

    def pause(self) -> None:
        if self.since() is None:
            write_file(self._at(f"{time.time_ns() // 1_000_000}-"), b"", durable=True)

    def resume(self) -> None:
        now = time.time_ns() // 1_000_000 + 1
        for name in names_in(self._folder):
            start, _, end = name.partition("-")
            if start.isdecimal() and not end.isdecimal():
                os.replace(self._at(name), self._at(f"{start}-{now}"))

    def touch(self, session_id: str) -> None:
        """Note that a session went on during a pause, for what it says without giving a time."""
        if not self.touched(session_id):
            write_file(self._at("sessions", tag(session_id)), b"")

    def touched(self, session_id: str) -> bool:
        return os.path.exists(self._at("sessions", tag(session_id)))

    def _at(self, *parts: str) -> str:
        return os.path.join(self._folder, *parts)
