"""The public API."""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import date, datetime
from functools import cache, wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, Self, TypeVar

from backstory.core.errors import InvalidInput
from backstory.core.filters import check_name
from backstory.core.results import (
    Distilled,
    Expansion,
    Exported,
    Forgotten,
    ImportResult,
    RecallResult,
    Reflection,
    ReflectResult,
    Retained,
    Status,
    Superseded,
)
from backstory.home import Home, Place
from backstory.home.operations import Bank
from backstory.remote.protocol import OPERATIONS

if TYPE_CHECKING:
    from backstory.remote.client import Client

M = TypeVar("M", bound="Memory")


def _forwarding(memory: type[M]) -> type[M]:
    """Where a memory is a server's, each of the protocol's operations is carried out there."""

    def forwarded(local: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
        name, shape = local.__name__, signature(local)

        @wraps(local)
        async def method(self: M, *args: Any, **kwargs: Any) -> Any:
            if self._client is None:
                return await local(self, *args, **kwargs)
            given = shape.bind(self, *args, **kwargs).arguments
            del given["self"]
            bank = self._bank_id(given.pop("bank_id", None))
            result = shape.return_annotation
            return await self._client.call(name, OPERATIONS[name], given, result, bank)

        return method

    for name in OPERATIONS:
        setattr(memory, name, forwarded(getattr(memory, name)))
    return memory


@_forwarding
class Memory:
    """Long-term memory in a folder: `home`, else `BACKSTORY_HOME`, else `~/.backstory`.

    `home` may also be a `postgresql://` URL, or the `https://` address of `backstory serve`, with
    a `token` for it.

    Keywords override the settings of config.toml. Every method takes a `bank_id`, and no
    operation crosses from one bank to another. A write is visible to the next read. Nothing here
    blocks the event loop or starts a process. What a caller can mend is a `BackstoryError`.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        token: str | None = None,
        **settings: Any,
    ) -> None:
        self._home = cache(lambda: Home(home, run_git=False, **settings))
        self._bound: str | None = None
        self._client: Client | None = None
        if isinstance(home, str) and home.lower().startswith(("http://", "https://")):
            from backstory.remote import client

            self._client = client.Client(home, token, settings)
        elif token is not None:
            raise InvalidInput("A token is for a server. Give its https:// address as well.")

    async def __aenter__(self) -> Self:
        await (self._client.open() if self._client else asyncio.to_thread(self._home))
        return self

    async def __aexit__(self, *_exception: object) -> None:
        if self._client:
            await self._client.close()

    def bank(self, bank_id: str) -> Self:
        """The same methods, bound to one bank and refusing every other."""
        bound = copy.copy(self)
        bound._bound = self._bank_id(check_name("bank", bank_id))
        return bound

    async def retain(
        self,
        text: str,
        *,
        bank_id: str | None = None,
        project: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        occurred_at: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> Retained:
        """Keep a note, word for word but for its secrets. With no project it holds in all.

        A key that was used before in this bank adds nothing, and returns the first note's id.
        """
        return await asyncio.to_thread(
            lambda: self._bank(bank_id, project).retain(
                text,
                project=project,
                metadata=metadata,
                occurred_at=occurred_at,
                idempotency_key=idempotency_key,
            )
        )

    async def retain_conversation(
        self,
        messages: Iterable[Mapping[str, Any]],
        *,
        session_id: str,
        bank_id: str | None = None,
        project: str | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> Retained:
        """Archive a conversation and write its gist. Sending it again adds only what is new.

        Messages are plain conversation lines, or OpenAI's or Anthropic's dicts.
        """
        return await asyncio.to_thread(
            lambda: self._bank(bank_id, project).retain_conversation(
                messages, session_id=session_id, project=project, metadata=metadata
            )
        )

    async def import_(
        self, *paths: str | os.PathLike[str], bank_id: str | None = None, project: str | None = None
    ) -> ImportResult:
        """Import files, folders or an export. One that cannot be read is named in the result."""
        if not paths:
            raise InvalidInput("There is nothing to import. Give a file or a folder.")
        bank = self._bank_id(bank_id)
        if self._client:
            from backstory.remote.exports import import_

            return await import_(self._client, paths, bank, project)
        return await asyncio.to_thread(
            lambda: self._home().import_(paths, bank=bank, project=project)
        )

    async def export(self, path: str | os.PathLike[str], *, bank_id: str | None = None) -> Exported:
        """Write the whole bank to a zip file, or into a folder. `import_` restores it."""
        if self._client:
            from backstory.remote.exports import export

            return await export(self._client, path, self._bank_id(bank_id))
        return await asyncio.to_thread(lambda: self._bank(bank_id).export(path))

    async def recall(
        self,
        query: str = "",
        *,
        bank_id: str | None = None,
        scope: str | None = None,
        project: str | None = None,
        since: str | date | None = None,
        until: str | date | None = None,
        types: Sequence[str] | None = None,
        section: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        file: str | None = None,
        limit: int | None = None,
        max_tokens: int | None = None,
        now: datetime | None = None,
        history: bool = False,
        explain: bool = False,
    ) -> RecallResult:
        """Ranked memories, best first; with no query, the newest gists.

        `limit` is 10 by default, except that "what did I do last week" gets all of that week.
        `scope` is `project:NAME`, `session:ID`, `global` or, by default, `all`. A hit has all of
        `metadata`, and the hits' text fits in `max_tokens`. `file` keeps to the sessions that
        changed it. "Last week" in the query is counted from `now`, in its zone.
        """
        return await asyncio.to_thread(
            lambda: self._bank(bank_id, project).recall(
                query,
                scope=scope,
                project=project,
                since=since,
                until=until,
                types=types,
                section=section,
                metadata=metadata,
                file=file,
                limit=limit,
                max_tokens=max_tokens,
                now=now,
                history=history,
                explain=explain,
            )
        )

    async def reflect(
        self,
        question: str,
        *,
        bank_id: str | None = None,
        scope: str | None = None,
        project: str | None = None,
        since: str | date | None = None,
        now: datetime | None = None,
        trace: bool = False,
    ) -> ReflectResult:
        """A finished, cited answer: pass it on as it stands. To write your own, use `recall`.

        With no model, or one that fails, it is made of quotations, and `why` says so.
        """
        return await asyncio.to_thread(
            lambda: (
                self._bank(bank_id, project)
                .reflector(scope=scope, project=project, since=since, now=now)
                .answer(question, trace=trace)
            )
        )

    async def reflect_session(
        self,
        scope: str | None = None,
        since: str | date | None = None,
        style: str = "full",
        save: bool = False,
        *,
        bank_id: str | None = None,
        project: str | None = None,
        template: str | None = None,
        now: datetime | None = None,
    ) -> Reflection:
        """A structured reflection on the latest session, or on the sessions since a time.

        `style` is `full`, `brief`, or a word of one section's heading, such as `friction`.
        """
        return await asyncio.to_thread(
            lambda: (
                self._bank(bank_id, project)
                .reflector(scope=scope, project=project, since=since, now=now)
                .reflect(style=style, template=template, save=save)
            )
        )

    def tools(self, *, project: str | None = None) -> list[Callable[..., Awaitable[str]]]:
        """The MCP server's tools as plain async functions, for an agent framework.

        They keep to this memory's bank, so call it on `memory.bank(...)`. They read `project`, or
        all, unless the model names a scope.
        """
        from backstory.mcp.tools import make_tools

        tools = make_tools(lambda create: Place(self._bank(None, project), project, None))
        if self._client:
            return [self._client.tool(tool, self._bound, project) for tool in tools]
        return tools

    async def expand(
        self, id: str, *, bank_id: str | None = None, now: datetime | None = None
    ) -> Expansion:
        """A record, a section (`ID#slug`), a bullet, or a turn (`ID:t4`) with its neighbours."""
        return await asyncio.to_thread(lambda: self._bank(bank_id).expand(id, now=now))

    async def context(
        self,
        *,
        bank_id: str | None = None,
        project: str | None = None,
        branch: str | None = None,
        max_tokens: int | None = None,
        now: datetime | None = None,
    ) -> str:
        """The brief for a new session, ready for a prompt; empty if there is nothing to tell."""
        return await asyncio.to_thread(
            lambda: self._bank(bank_id, project).context(
                project=project, branch=branch, max_tokens=max_tokens, now=now
            )
        )

    async def supersede(
        self, id: str, by: str, reason: str, *, bank_id: str | None = None
    ) -> Superseded:
        """Replace a record or a bullet. It stays, and `recall(history=True)` finds it."""
        return await asyncio.to_thread(
            lambda: self._bank(bank_id).curator().supersede(id, by, reason)
        )

    async def restore(self, id: str, *, bank_id: str | None = None) -> Superseded:
        """Undo `supersede`."""
        return await asyncio.to_thread(lambda: self._bank(bank_id).curator().restore(id))

    async def distill(
        self,
        *,
        bank_id: str | None = None,
        scope: str | None = None,
        project: str | None = None,
        now: datetime | None = None,
    ) -> Distilled:
        """Write summaries and observations, close finished threads and refresh mental models."""
        return await asyncio.to_thread(
            lambda: self._bank(bank_id, project).distill(scope=scope, project=project, now=now)
        )

    async def forget(
        self,
        id: str | None = None,
        *,
        project: str | None = None,
        matching: str | None = None,
        everything: bool = False,
        bank_id: str | None = None,
        dry_run: bool = False,
    ) -> Forgotten:
        """Destroy for good what an id names, a project, all that holds some text, or the bank."""
        return await asyncio.to_thread(
            lambda: self._bank(bank_id, project).forget(
                id, project=project, matching=matching, everything=everything, dry_run=dry_run
            )
        )

    async def status(self, *, bank_id: str | None = None) -> Status:
        return await asyncio.to_thread(lambda: self._bank(bank_id).status())

    def _bank(self, bank_id: str | None, project: str | None = None) -> Bank:
        return self._home().bank(self._bank_id(bank_id), project)

    def _bank_id(self, given: str | None) -> str | None:
        if self._bound is not None and given not in (None, self._bound):
            raise InvalidInput(f"This memory is bound to the bank {self._bound!r}, not {given!r}.")
        return self._bound or given
