"""The HTTP routes."""

from collections.abc import AsyncIterator, Awaitable, Callable
from hashlib import sha256
from typing import Annotated

from desk import Desk, Update
from fastapi import APIRouter, Body, Depends, HTTPException, Path, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from fastapi.sse import EventSourceResponse, ServerSentEvent
from settings import Tenant

from thena_qdrant import Qdrant

router = APIRouter()


def digest(token: str) -> bytes:
    """Tenants are found by this, so the time of a look-up tells nothing about a token."""
    return sha256(token.encode()).digest()


def token_from(group: str) -> Callable[..., Awaitable[Tenant]]:
    async def authenticate(
        request: Request, bearer: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]
    ) -> Tenant:
        tenant: Tenant | None = getattr(request.state, group).get(digest(bearer.credentials))
        if tenant is None:
            raise HTTPException(401, "Unknown token.", {"WWW-Authenticate": "Bearer"})
        return tenant

    return authenticate


async def find_desk(request: Request) -> Desk:
    desk: Desk = request.state.desk
    return desk


Caller = Annotated[Tenant, Depends(token_from("tenants"))]
Staff = Annotated[Tenant, Depends(token_from("staff"))]
TheDesk = Annotated[Desk, Depends(find_desk)]
Id = Annotated[str, Path(max_length=100)]
Text = Annotated[str, Body(embed=True, max_length=20_000, pattern=r"\S")]
Approve = Annotated[bool, Body(strict=True)]
Reason = Annotated[str, Body(max_length=2000)]


async def start_reply(
    id: Id, text: Text, tenant: Caller, desk: TheDesk
) -> AsyncIterator[AsyncIterator[Update]]:
    # Not in the route: after a disconnect, every `await` in there is cancelled, also in `finally`.
    async with desk.reply(tenant, id, text) as updates:
        yield updates


@router.post("/conversations/{id}", response_class=EventSourceResponse)
async def say(
    updates: Annotated[AsyncIterator[Update], Depends(start_reply)],
) -> AsyncIterator[ServerSentEvent]:
    async for name, data in updates:
        yield ServerSentEvent(event=name, data=data)  # As JSON, where text cannot break a line.


@router.get("/conversations/{id}")
async def transcript(id: Id, tenant: Caller, desk: TheDesk) -> list[dict[str, str]]:
    state = await desk.database.conversation(tenant.name, id)
    if state is None:
        raise HTTPException(404, "There is no such conversation.")
    # The rest is tool traffic, rejected answers and what Thena told the model about them.
    return [
        {"role": message.role, "text": message.text}
        for message in state.history
        if message.author is None
        or (message.role == "assistant" and message.text and not message.is_error)
    ]


@router.get("/refunds")
async def waiting_refunds(tenant: Staff, desk: TheDesk) -> list[dict[str, str]]:
    return await desk.database.waiting_refunds(tenant.name)


@router.post("/conversations/{id}/refunds/{refund}")
async def decide(
    id: Id, refund: Id, tenant: Staff, desk: TheDesk, approve: Approve, reason: Reason = ""
) -> dict[str, object]:
    ending = await desk.decide(tenant, id, refund, True if approve else reason or False)
    if ending is None:
        raise HTTPException(404, "No such refund waits for a decision.")
    return ending


@router.post("/notes", status_code=204)
async def add_note(text: Text, tenant: Caller, desk: TheDesk) -> None:
    await desk.app.plugin(Qdrant).for_scope(tenant.name).remember(text)


@router.get("/spending")
async def spending(tenant: Caller, desk: TheDesk) -> dict[str, float]:
    return {"spent_usd": await desk.database.spent(tenant.name), "credit_usd": tenant.credit_usd}


async def refuse(_: Request, error: RequestValidationError) -> JSONResponse:
    """FastAPI's own answer repeats the input, and so fails on text that is not valid Unicode."""
    detail = [{"loc": each["loc"], "msg": each["msg"]} for each in error.errors()]
    return JSONResponse({"detail": detail}, 422)
