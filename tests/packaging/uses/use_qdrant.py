import asyncio

from thena_qdrant import Qdrant


async def topics(texts):
    return [[0.1, "tea" in text, "train" in text] for text in texts]


async def main():
    async with Qdrant(embedder=topics, path="memories") as memory:
        await memory.remember_many(["Ada drinks tea.", "The train is late."])
    async with Qdrant(embedder=topics, path="memories") as reopened:
        assert (await reopened.recall("Which train?"))[0].text == "The train is late."


asyncio.run(main())
