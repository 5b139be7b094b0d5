"""A support service for many tenants, on one Thena app. See docs/embedding.md."""

import argparse
import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import uvicorn
from api import digest, refuse, router
from assistant import support_app
from database import open_database
from desk import Desk
from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from settings import Settings, read_settings

from thena_core import ThenaError


def serve(settings: Settings, folder: Path, port: int, grace: float) -> None:
    closing = asyncio.Event()

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, object]]:
        # In this order, the runs end before the database that they write to is closed.
        async with (
            open_database(folder / "support.db") as database,
            support_app(settings.embedder, folder) as app,
        ):
            tenants = {digest(tenant.token): tenant for tenant in settings.tenants}
            staff = {digest(tenant.staff_token): tenant for tenant in settings.tenants}
            yield {"desk": Desk(app, database, closing), "tenants": tenants, "staff": staff}

    class Server(uvicorn.Server):
        async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
            # uvicorn waits for open streams before it leaves the lifespan, so end the runs here.
            asyncio.get_running_loop().call_later(grace, closing.set)
            await super().shutdown(sockets)

    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    api = FastAPI(title="Support", lifespan=lifespan)
    api.include_router(router)
    api.exception_handler(RequestValidationError)(refuse)
    # The timeout is for a client that neither reads nor leaves.
    Server(uvicorn.Config(api, port=port, timeout_graceful_shutdown=int(grace) + 10)).run()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("settings", type=Path, help="a file like settings.toml")
    parser.add_argument("--folder", type=Path, default=".thena/support", help="where data is kept")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--grace", type=float, default=5, help="seconds for runs at shutdown")
    given = parser.parse_args()
    try:
        settings = read_settings(given.settings)
    except (OSError, ValueError, ThenaError) as error:
        sys.exit(f"{given.settings}: {error}")
    with suppress(KeyboardInterrupt):  # uvicorn raises it again once it has shut down.
        serve(settings, given.folder, given.port, given.grace)
