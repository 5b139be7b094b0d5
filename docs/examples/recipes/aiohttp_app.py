"""Thena in aiohttp's server: python aiohttp_app.py 8000"""

import os
import sys
from collections.abc import AsyncIterator

from aiohttp import web

from thena_core import Agent, Thena
from thena_openai import OpenAI

model = OpenAI(
    os.environ["MODEL"], base_url=os.environ["MODEL_URL"], api_key=os.getenv("MODEL_KEY")
)
thena = Thena(Agent("guide", provider=model))


async def ask(request: web.Request) -> web.Response:
    result = await thena.run(await request.text())
    return web.Response(text=result.output)


async def lifespan(_: web.Application) -> AsyncIterator[None]:
    async with thena:
        yield


app = web.Application()
app.router.add_post("/", ask)
app.cleanup_ctx.append(lifespan)
# Without handler_cancellation, a run goes on spending after its client has left.
web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), handler_cancellation=True)
