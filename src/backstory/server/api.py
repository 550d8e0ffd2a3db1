"""The HTTP API: a route for each operation and each tool, made from its signature."""

import asyncio
from collections.abc import Callable, Iterable
from inspect import getdoc, signature
from typing import Any, get_args, get_origin

import msgspec
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from backstory.core.errors import InvalidInput
from backstory.core.filters import check_name
from backstory.core.strings import one_line
from backstory.home import Home
from backstory.mcp.tools import WRITING_TOOLS, make_tools
from backstory.memory import OPERATIONS, Memory
from backstory.privacy.policy import check_may_write
from backstory.remote.protocol import PREFIX, Operation
from backstory.server.auth import Auth
from backstory.server.errors import Failure
from backstory.server.limits import REQUEST_BYTES, chunks

FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": description}
    for status, description in {
        401: "There is no token, or it is unknown or revoked.",
        403: "The token is not for this bank, or may only read it.",
        404: "No memory in this bank has the id.",
        413: "The request is too large.",
        422: "An argument cannot be used.",
        429: "Too many requests. `Retry-After` gives the seconds to wait.",
        503: "The store cannot be used just now. A write may or may not have been done.",
    }.items()
}
_QUERY = {
    "bank": "By default the token's only bank, or else the server's usual one.",
    "project": "What the tool reads unless it names a scope, and where it writes.",
}


def routes(auth: Auth) -> APIRouter:
    router = APIRouter(prefix=PREFIX, responses=FAILURES)
    for operation in OPERATIONS.values():
        _add(router, auth, operation, is_tool=False)
    for tool in Memory().tools():
        _add(router, auth, Operation(tool, writes=tool.__name__ in WRITING_TOOLS), is_tool=True)
    return router


def described(
    body: dict[str, Any] | None, media_type: str = "application/json", *, tool: bool = False
) -> dict[str, Any]:
    """For the OpenAPI document. Routes read their own bodies, so as to check the token first."""
    text = {"type": "string", "minLength": 1}
    description: dict[str, Any] = {
        "security": [{"token": []}],
        "parameters": [
            {"name": name, "in": "query", "description": _QUERY[name], "schema": text}
            for name in (_QUERY if tool else ["bank"])
        ],
    }
    if body is not None:
        description["requestBody"] = {"required": True, "content": {media_type: {"schema": body}}}
    return description


def in_project(home: Home, request: Request) -> Home:
    """For the tools, whose usual project is in the query."""
    project = request.query_params.get("project")
    return home.for_caller(project=check_name("project", project)) if project else home


def as_json(result: object) -> Response:
    return Response(msgspec.json.encode(result, enc_hook=str), media_type="application/json")


def _add(router: APIRouter, auth: Auth, operation: Operation, *, is_tool: bool) -> None:
    function = operation.function
    name, model = function.__name__, _arguments_of(function)

    async def carry_out(request: Request) -> Response:
        home = await auth.admit(request, any_bank=not (is_tool or operation.is_of_a_bank))
        arguments = _parse(model, b"".join([it async for it in chunks(request, REQUEST_BYTES)]))
        if operation.writes:
            check_may_write(home.caller)
        async with auth.queues.turn(home.caller.bank, name, writes=operation.writes):
            if not is_tool:
                return as_json(await asyncio.to_thread(function, home, **arguments))
            tools = make_tools(lambda: in_project(home, request))
            return as_json(await next(it for it in tools if it.__name__ == name)(**arguments))

    needs = "Needs a token that may write." * operation.writes
    router.add_api_route(
        f"/tools/{name}" if is_tool else f"/{name}",
        carry_out,
        methods=["POST"],
        operation_id=name,
        summary=name,
        description=f"{getdoc(function) or ''}\n\n{needs}".strip(),
        tags=["tools" if is_tool else "memory"],
        response_model=signature(function).return_annotation,
        openapi_extra=described(model.model_json_schema(), tool=is_tool),
    )


def _arguments_of(function: Callable[..., Any]) -> type[BaseModel]:
    fields: dict[str, Any] = {}
    for name, parameter in signature(function).parameters.items():
        hint = parameter.annotation
        if get_origin(hint) is Iterable:  # which pydantic would check only as it is read
            hint = list[get_args(hint)[0]]  # type: ignore[misc]
        if name not in ("home", "bank_id"):
            fields[name] = (
                hint,
                ... if parameter.default is parameter.empty else parameter.default,
            )
    config = ConfigDict(extra="forbid", strict=True)
    return create_model(function.__name__, __config__=config, **fields)


def _parse(model: type[BaseModel], body: bytes) -> dict[str, Any]:
    try:
        return dict(model.model_validate_json(body or b"{}"))
    except ValidationError as error:
        fault = error.errors(include_url=False)[0]
    place = one_line(str(fault["loc"][0]), 60) if fault["loc"] else None
    if fault["type"] == "extra_forbidden":
        takes = ", ".join(model.model_fields) or "nothing"
        raise InvalidInput(f"{model.__name__} takes no {place!r}. It takes: {takes}.")
    raise InvalidInput(f"Cannot use {f'`{place}`' if place else 'the body'}: {fault['msg']}.")
