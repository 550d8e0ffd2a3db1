"""One call of the hook: the client's payload, the event that it becomes, and the reply."""

import _thread
import os
import time

from backstory.local import quick_json
from backstory.local.aliases import free_name, read_aliases, recognise, suspect
from backstory.local.config import (
    BANK_VARIABLE,
    QUIET_SECONDS,
    cached_config,
    choose_bank,
    config_path,
)
from backstory.local.files import (
    decode_output,
    modified_at,
    names_in,
    open_private,
    read_file,
    read_json,
    remove,
    write_file,
)
from backstory.local.given import Given
from backstory.local.instructions import Instructions
from backstory.local.layout import DEFAULT_BANK, Layout, tag, whereabouts
from backstory.local.processes import start_worker
from backstory.local.repository import read_checkout, working_checkout
from backstory.local.team import Shared, shared_for

WAIT_SECONDS = 2
# Any other client gets its context in both of the usual places, so a new one needs nothing here.
_NESTED_ONLY = ("claude-code", "codex", "gemini", "opencode")
_BARE_SUBAGENTS = ("Explore", "Plan")  # Claude Code gives them no CLAUDE.md


def read_payload() -> dict[str, object]:
    # A thread, because Windows cannot wait on a pipe with a time limit.
    done = _thread.allocate_lock()
    done.acquire()
    result: list[object] = []

    def read() -> None:
        try:
            result.append(_first_value())
        except (OSError, ValueError, RecursionError):
            pass
        finally:
            done.release()

    _thread.start_new_thread(read, ())
    done.acquire(timeout=WAIT_SECONDS)
    if not result or not isinstance(result[0], dict):
        raise ValueError("stdin did not hold one whole JSON object, so nothing was captured")
    return result[0]


def _first_value() -> object:
    data = bytearray()
    while chunk := os.read(0, 1 << 20):
        data += chunk
        if chunk.rstrip().endswith(b"}"):
            try:
                # Always UTF-8, whatever the console's encoding.
                return quick_json.first_value(decode_output(data))
            except ValueError:
                continue
    return None


class HookCall:
    def __init__(self, home: str, client: str, payload: dict[str, object]) -> None:
        self.home, self.client, self.payload = home, client, payload
        self.session_id = self.text("session_id")
        self.checkout = read_checkout(cwd) if (cwd := self.text("cwd")) else working_checkout()
        self.aliases = aliases = read_aliases(home)
        known = recognise(aliases, self.checkout)
        # Until the writer has decided, the likely project's exclusion and bank hold.
        self.likely = None if known else suspect(aliases, self.checkout)
        self.project = known or self.likely or free_name(aliases, self.checkout)
        try:
            self.config = config = cached_config(home)
            self.excluded, self.mapped = False, None
            if config.get("exclude") or config.get("banks"):
                from backstory.local.matching import excluding_entry, mapped_bank

                scan = "tool_name" not in payload  # it is too slow for each command
                place = (aliases, self.project, self.checkout, scan)
                self.excluded = excluding_entry(home, config.get("exclude", ()), *place) is not None
                self.mapped = mapped_bank(home, config.get("banks", {}), *place)
        except ValueError as error:  # it may hold an exclusion, so it cannot be passed over
            raise ValueError(
                f"{config_path(home)} cannot be used ({error}). Nothing is captured until it "
                "is mended; `backstory import` then catches up."
            ) from None
        self.bank = choose_bank(config.get("bank"), self.mapped)
        self.bank_named = bool(os.environ.get(BANK_VARIABLE))
        self.layout = Layout(home, self.bank)
        self.event_suffix = f"-{tag(self.project)}.json"

    @property
    def paused(self) -> bool:
        from backstory.local.pauses import Pauses

        return Pauses(self.home).since() is not None

    def shared(self) -> list[Shared]:
        """What the team has put in this checkout."""
        is_repository = bool(self.checkout.fingerprint)
        return shared_for(self.home, self.project, self.checkout.folder) if is_repository else []

    def instructions(self) -> Instructions:
        is_bare = self.client == "claude-code" and self.text("agent_type") in _BARE_SUBAGENTS
        return Instructions(self.client, "" if is_bare else self.checkout.folder, self.text("cwd"))

    def text(self, key: str) -> str:
        value = self.payload.get(key)
        text = value if isinstance(value, str) else ""
        # JSON allows NUL and half a surrogate pair; paths and UTF-8 do not.
        return text.replace("\0", "").encode(errors="replace").decode()

    def note_whereabouts(self) -> None:
        """For the session's MCP server, which cannot see it change its folder."""
        path = whereabouts(self.home, self.session_id)
        bank = "" if self.excluded else None if self.bank_named else self.mapped
        if bank is None or self.text("hook_event_name") == "SessionEnd":
            remove(path)
        elif read_file(path) != bank.encode():
            write_file(path, bank.encode())

    def queue_in_each_bank(self, kind: str, *, last: bool = False) -> None:
        """A session that has changed its folder may have words for a bank that it was in."""
        self.queue(kind, last=last)
        if self.bank_named or not (banks := self.config.get("banks")):
            return
        for bank in {self.config.get("bank") or DEFAULT_BANK, *banks.values()} - {self.bank}:
            if os.path.exists(Layout(self.home, bank).open_session(self.session_id)):
                there = HookCall(self.home, self.client, self.payload)
                there.bank, there.layout = bank, Layout(self.home, bank)
                there.queue(kind, last=last)

    def queue(self, kind: str, *, last: bool = False) -> None:
        """Put the event in the inbox, and start a worker to apply it."""
        import json

        from backstory.local.problems import note_success

        event: dict[str, object] = {"kind": kind, "checkout": self.checkout.stored()}
        if kind != "start":
            if not self.session_id:
                raise ValueError("the payload has no session_id, so nothing was captured")
            transcript = self._transcript()
            answers = map(self.text, ("last_assistant_message", "prompt_response", "summary"))
            event |= {
                "client": self.client,
                "session_id": self.session_id,
                "at": time.time(),
                "transcript": transcript,
                "last": last,
                "bank_named": self.bank_named,
                "continued": self.payload.get("stop_hook_active") is True,
            }
            if not self.paused:  # or the worker takes only what was said before the pause
                event |= {
                    "prompt": self.text("prompt"),
                    "answer": next(filter(None, answers), ""),
                    "spool": self._spool(transcript) if os.path.isfile(transcript) else None,
                }
        name = f"{time.time_ns():020}-{os.getpid()}{self.event_suffix}"
        write_file(os.path.join(self.layout.pending, name), json.dumps(event).encode())
        start_worker(self.home, self.bank)
        if kind != "start":
            self.mark_open(not last)
            note_success(self.home, f"the {self.client} hook")

    def mark_open(self, is_open: bool) -> None:
        """Leave word of where the transcript is, so that reflect can read it in mid-turn."""
        path = self.layout.open_session(self.session_id)
        if not is_open:
            remove(path)
        elif self.session_id and (transcript := self._transcript()):
            event = {
                "client": self.client,
                "session_id": self.session_id,
                "checkout": self.checkout.stored() | {"branch": ""},  # it could not be redacted
                "transcript": transcript,
                "bank_named": self.bank_named,
            }
            write_file(path, quick_json.encode({"project": self.project, "event": event}).encode())

    def notice_quiet_sessions(self) -> None:
        """Start a worker, once, to learn from another session that never said it had ended."""
        folder, own = self.layout.open_sessions, self.layout.open_session(self.session_id)
        paths = {os.path.join(folder, name) for name in names_in(folder, ".json")} - {own}
        noticed, now = modified_at(self.layout.quiet_noticed), time.time()
        if any(noticed < modified_at(path) + QUIET_SECONDS <= now for path in paths):
            write_file(self.layout.quiet_noticed, b"")
            start_worker(self.home, self.bank)

    def give(self, context: str, notice: str = "") -> None:
        if context or notice:
            give(self.client, self.text("hook_event_name"), context, notice)

    def given(self, agent: str = "") -> Given:
        return Given(self.layout, self.project, self.session_id, agent or self.text("agent_id"))

    def _transcript(self) -> str:
        path = os.path.expanduser(self.text("transcript_path"))
        return path and os.path.realpath(path)

    def _spool(self, transcript: str) -> tuple[str, int] | None:
        """Copy what is new in the transcript, which may be gone before the worker gets to it."""
        offset = read_json(self.layout.bookmark(transcript)).get("cursor", {}).get("offset", 0)
        if offset > os.path.getsize(transcript):
            offset = 0
        # Hooks that start from the same offset share a copy, so a backlog takes no extra room.
        name = f"{tag(self.session_id)}-{tag(transcript)}-{offset}"
        path = os.path.join(self.layout.spool, name)
        try:
            with open(transcript, "rb") as source, open_private(path) as copy:
                source.seek(offset + copy.seek(0, os.SEEK_END))
                while chunk := source.read(1 << 20):
                    copy.write(chunk)
        except OSError:  # the worker tries the transcript itself, and reports what it finds
            return None
        return name, offset


def give(client: str, event: str, context: str, notice: str = "") -> None:
    """The context is for the model, and the notice for the person, where a client shows it."""
    reply: dict[str, object] = {"systemMessage": notice} if notice else {}
    if client == "cursor":
        reply = {"additional_context": context}
    elif context:
        reply["hookSpecificOutput"] = {"hookEventName": event, "additionalContext": context}
        if client not in _NESTED_ONLY:
            reply["additionalContext"] = context
    print(quick_json.encode(reply), flush=True)


def framed(alarm: str) -> str:
    """What stands in our frame never becomes a memory."""
    return alarm and f"<backstory>\nTell the user: {alarm}\n</backstory>\n"
