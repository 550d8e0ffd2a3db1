"""The public API. Each method is an operation, and the server and its client follow from these."""

import asyncio
import copy
import os
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import ExitStack
from functools import cache, wraps
from inspect import signature
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec, Self, TypeVar

from backstory.brief.operations import context
from backstory.core.errors import InvalidInput
from backstory.core.filters import check_name
from backstory.core.results import Exported, ImportResult
from backstory.curate.mental_models import (
    create_mental_model,
    mental_model,
    mental_models,
    refresh_mental_model,
)
from backstory.curate.observations import (
    accept_observation,
    decline_observation,
    edit_observation,
    observations,
    reset_observation,
    rules,
)
from backstory.curate.supersede import restore, supersede, update
from backstory.curate.threads import close_thread, reopen_thread, threads
from backstory.distill.operations import distill
from backstory.forget.operations import forget
from backstory.home import Home, bound_bank
from backstory.recall.operations import expand, recall, records
from backstory.reflect.operations import reflect, reflect_session
from backstory.remote.protocol import Operation
from backstory.retain.operations import import_, retain, retain_conversation
from backstory.status import banks, status

if TYPE_CHECKING:
    from backstory.remote.client import Client

P = ParamSpec("P")
R = TypeVar("R")

OPERATIONS: dict[str, Operation] = {}  # by name, for the server's routes


def operation(
    function: Callable[Concatenate[Home, P], R], *, writes: bool = False, repeatable: bool = True
) -> Callable[Concatenate["Memory", P], Coroutine[Any, Any, R]]:
    """The function as a method: run in a thread or, where the memory is a server's, there."""
    name, shape = function.__name__, signature(function)
    OPERATIONS[name] = defined = Operation(function, writes=writes, repeatable=repeatable)

    @wraps(function)
    async def method(self: "Memory", /, *args: P.args, **kwargs: P.kwargs) -> R:
        if self._client is None:
            return await asyncio.to_thread(lambda: function(self._home(), *args, **kwargs))
        _, *given = shape.bind(self, *args, **kwargs).arguments.items()
        arguments = dict(given)
        bank = bound_bank(self._bound, arguments.pop("bank_id", None))
        result: R = await self._client.call(name, defined, arguments, bank)
        return result

    home, *parameters = shape.parameters.values()
    itself = home.replace(name="self", annotation=home.empty)
    vars(method)["__signature__"] = shape.replace(parameters=[itself, *parameters])
    return method


class Memory:
    """Long-term memory in a folder: `home`, else `BACKSTORY_HOME`, else `~/.backstory`.

    `home` may also be a `postgresql://` URL, or the `https://` address of `backstory serve`, with
    a `token` for it.

    Keywords override the settings of config.toml. Every method takes a `bank_id`, and no
    operation crosses from one bank to another. A write is visible to the next read. Nothing here
    blocks the event loop or starts a process. What a caller can mend is a `BackstoryError`.
    """

    retain = operation(retain, writes=True)
    retain_conversation = operation(retain_conversation, writes=True)
    update = operation(update, writes=True)
    recall = operation(recall)
    records = operation(records)
    expand = operation(expand)
    context = operation(context)
    reflect = operation(reflect)
    reflect_session = operation(reflect_session)
    distill = operation(distill, writes=True)
    supersede = operation(supersede, writes=True)
    restore = operation(restore, writes=True, repeatable=False)
    threads = operation(threads)
    close_thread = operation(close_thread, writes=True)
    reopen_thread = operation(reopen_thread, writes=True)
    observations = operation(observations)
    rules = operation(rules)
    accept_observation = operation(accept_observation, writes=True)
    decline_observation = operation(decline_observation, writes=True)
    reset_observation = operation(reset_observation, writes=True)
    edit_observation = operation(edit_observation, writes=True)
    mental_models = operation(mental_models)
    mental_model = operation(mental_model)
    create_mental_model = operation(create_mental_model, writes=True, repeatable=False)
    refresh_mental_model = operation(refresh_mental_model, writes=True)
    forget = operation(forget, writes=True, repeatable=False)
    status = operation(status)
    banks = operation(banks)

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        token: str | None = None,
        **settings: Any,
    ) -> None:
        self._open = cache(lambda: Home(home, run_git=False, **settings))
        self._bound: str | None = None
        self._client: Client | None = None
        if isinstance(home, str) and home.lower().startswith(("http://", "https://")):
            from backstory.remote import client

            self._client = client.Client(home, token, settings)
        elif token is not None:
            raise InvalidInput("A token is for a server. Give its https:// address as well.")

    async def __aenter__(self) -> Self:
        await (self._client.open() if self._client else asyncio.to_thread(self._open))
        return self

    async def __aexit__(self, *_exception: object) -> None:
        if self._client:
            await self._client.close()

    def bank(self, bank_id: str) -> Self:
        """The same methods, bound to one bank and refusing every other."""
        bound = copy.copy(self)
        bound._bound = bound_bank(self._bound, check_name("bank", bank_id))
        return bound

    def tools(self, *, project: str | None = None) -> list[Callable[..., Awaitable[str]]]:
        """The MCP server's tools as plain async functions, for an agent framework.

        They keep to this memory's bank, so call it on `memory.bank(...)`. With a `project`, they
        keep to that as well. An error comes back as text that opens with "Error:".
        """
        from backstory.mcp.tools import make_tools, with_errors_as_text

        tools = make_tools(lambda: self._home().for_caller(project=project))
        if self._client:
            tools = [self._client.tool(tool, self._bound, project) for tool in tools]
        return list(map(with_errors_as_text, tools))

    # These two carry files, which a server cannot open for itself.

    async def import_(
        self, *paths: str | os.PathLike[str], bank_id: str | None = None, project: str | None = None
    ) -> ImportResult:
        """Import files, folders or an export. One that cannot be read is named in the result."""
        if not paths:
            raise InvalidInput("There is nothing to import. Give a file or a folder.")
        if self._client:
            from backstory.remote.exports import upload

            return await upload(self._client, paths, bound_bank(self._bound, bank_id), project)
        return await asyncio.to_thread(
            lambda: import_(self._home(), *paths, bank_id=bank_id, project=project)
        )

    async def export(self, path: str | os.PathLike[str], *, bank_id: str | None = None) -> Exported:
        """Write the whole bank to a zip file, or into a folder. `import_` restores it."""
        from backstory.sync.export import export

        if self._client:
            from backstory.remote.exports import download

            return await download(self._client, path, bound_bank(self._bound, bank_id))
        return await asyncio.to_thread(lambda: export(self._home(), path, bank_id=bank_id))

    def _home(self) -> Home:
        return self._open().for_caller(bank=self._bound)


def blocking(
    method: Callable[Concatenate[Memory, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["SyncMemory", P], R]:
    @wraps(method)
    def wait_for(self: "SyncMemory", /, *args: P.args, **kwargs: P.kwargs) -> R:
        with self._loop as portal:
            result: R = portal.call(lambda: method(self._memory, *args, **kwargs))
        return result

    return wait_for


class SyncMemory:
    """`Memory` for a program without asyncio. Any thread may call it, even one that runs a loop."""

    retain = blocking(Memory.retain)
    retain_conversation = blocking(Memory.retain_conversation)
    update = blocking(Memory.update)
    recall = blocking(Memory.recall)
    records = blocking(Memory.records)
    expand = blocking(Memory.expand)
    context = blocking(Memory.context)
    reflect = blocking(Memory.reflect)
    reflect_session = blocking(Memory.reflect_session)
    distill = blocking(Memory.distill)
    supersede = blocking(Memory.supersede)
    restore = blocking(Memory.restore)
    threads = blocking(Memory.threads)
    close_thread = blocking(Memory.close_thread)
    reopen_thread = blocking(Memory.reopen_thread)
    observations = blocking(Memory.observations)
    rules = blocking(Memory.rules)
    accept_observation = blocking(Memory.accept_observation)
    decline_observation = blocking(Memory.decline_observation)
    reset_observation = blocking(Memory.reset_observation)
    edit_observation = blocking(Memory.edit_observation)
    mental_models = blocking(Memory.mental_models)
    mental_model = blocking(Memory.mental_model)
    create_mental_model = blocking(Memory.create_mental_model)
    refresh_mental_model = blocking(Memory.refresh_mental_model)
    forget = blocking(Memory.forget)
    status = blocking(Memory.status)
    banks = blocking(Memory.banks)
    import_ = blocking(Memory.import_)
    export = blocking(Memory.export)

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        token: str | None = None,
        **settings: Any,
    ) -> None:
        from anyio.from_thread import BlockingPortalProvider

        self._memory, self._loop = Memory(home, token=token, **settings), BlockingPortalProvider()
        self._entered = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            portal = stack.enter_context(self._loop)
            stack.enter_context(portal.wrap_async_context_manager(self._memory))
            self._entered.push(stack.pop_all())
        return self

    def __exit__(self, *_exception: object) -> None:
        self._entered.close()

    def bank(self, bank_id: str) -> Self:
        """The same methods, bound to one bank and refusing every other."""
        bound = copy.copy(self)
        bound._memory, bound._entered = self._memory.bank(bank_id), ExitStack()
        return bound

    def tools(self, *, project: str | None = None) -> list[Callable[..., str]]:
        """As `Memory.tools`, but plain functions."""

        def plain(tool: Callable[..., Awaitable[str]]) -> Callable[..., str]:
            @wraps(tool)
            def wait_for(*args: Any, **kwargs: Any) -> str:
                with self._loop as portal:
                    return portal.call(lambda: tool(*args, **kwargs))

            return wait_for

        return list(map(plain, self._memory.tools(project=project)))
