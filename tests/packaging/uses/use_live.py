import asyncio

import aiohttp

from thena_core import Agent, Thena
from thena_core.testing import ScriptedProvider
from thena_live import Live


async def main():
    live = Live(port=0)
    host = Agent("host", provider=ScriptedProvider("Hello."))
    async with Thena(host, live=live) as app, aiohttp.ClientSession() as browser:
        await app.run("Hi.", run_id="the-first-run")
        async with browser.get(live.url, raise_for_status=True) as page:
            assert "<script" in await page.text()
        async with browser.ws_connect(live.url.replace("/?", "/updates?")) as updates:
            assert "the-first-run" in await updates.receive_str()


asyncio.run(main())
