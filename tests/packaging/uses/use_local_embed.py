import asyncio

from thena_core import Resources
from thena_local import Local


async def embed(*texts):
    async with Resources() as resources:
        return await Local("Xenova/all-MiniLM-L6-v2").embed(texts, resources)


def likeness(one, other):
    return sum(a * b for a, b in zip(one, other, strict=True))


cat, kitten, tax = asyncio.run(embed("a cat", "a kitten", "income tax"))
assert likeness(cat, kitten) > likeness(cat, tax)
