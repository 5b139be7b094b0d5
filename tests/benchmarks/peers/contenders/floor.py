from contextlib import asynccontextmanager

from floor import Floor


@asynccontextmanager
async def connect(url, tools, work):
    floor = Floor(url, tools)

    async def run(prompt):
        return await floor.run(prompt, False)

    async def stream(prompt, on_text):
        await floor.run(prompt, True, on_text)

    async with floor.session:
        yield run, stream
