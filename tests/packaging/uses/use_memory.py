import asyncio

from thena_memory import Memory


class Shelf:
    """A store of one record."""

    made = None

    async def space(self, resources):
        return self.made

    async def create(self, space, resources):
        self.made = self.made or space

    async def upsert(self, records, resources):
        [self.record] = records

    async def search(self, vector, selection, limit, resources):
        return [self.record.hit(1.0)]

    async def delete(self, selection, resources):
        del self.record


async def lengths(texts):
    return [[1.0, len(text)] for text in texts]


async def main():
    async with Memory(store=Shelf(), embedder=lengths) as memory:
        await memory.remember("Ada drinks tea.")
        assert [hit.text for hit in await memory.recall("Tea?")] == ["Ada drinks tea."]


asyncio.run(main())
