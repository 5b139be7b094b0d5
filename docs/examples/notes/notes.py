"""Answers a question from a folder of Markdown notes, with no server and no key.

    pip install . plugins/http "plugins/local[embed]" plugins/memory plugins/qdrant
    pip install markdown-it-py
    python docs/examples/notes/notes.py docs/examples/notes/sample "When do we ship new versions?"

The default model is tiny, and may ramble until it is cut off. For real answers add, say,
--model ollama:qwen3, with plugins/ollama installed.
"""

import argparse
import asyncio
import hashlib
import json
import sys
from pathlib import Path

from passages import read_folder

from thena_core import Agent, Sampling, Thena, ThenaError, printable
from thena_local import Local
from thena_qdrant import Qdrant

librarian = Agent(
    "librarian",
    provider=Local("HuggingFaceTB/SmolLM2-135M-Instruct", sampling=Sampling(max_tokens=200)),
    instructions=Path(__file__).with_name("librarian.md"),
    sampling=Sampling(temperature=0),
)


async def update(memory: Qdrant, passages: list[dict]) -> None:
    """Embed the notes again when they have changed, so that deleted ones are forgotten."""
    dataset = memory.agent_dataset
    version = hashlib.sha256(json.dumps(passages).encode()).hexdigest()
    if not await memory.recall("version", dataset="versions", where={dataset: version}):
        await memory.forget(ids=[dataset], dataset="versions")
        await memory.forget(dataset=dataset)
        await memory.remember_many(passages, dataset=dataset)
        await memory.remember("version", id=dataset, dataset="versions", payload={dataset: version})
        print(f"Read {len(passages)} passages.")


async def answer(folder: Path, question: str, model=None) -> None:
    passages = read_folder(folder)
    memory = Qdrant(
        embedder="local:Xenova/all-MiniLM-L6-v2",
        collection="notes",
        auto_recall=True,
        agent_dataset=folder.as_uri(),
        agent_limit=2,
    )
    async with Thena(librarian, plugins=[memory]) as app:
        await update(memory, passages)
        for hit in await memory.recall(question, memory.agent_limit, dataset=memory.agent_dataset):
            place = f"{hit.payload['file']}, line {hit.payload['line']}"
            print(f"Source: {printable(place)} ({hit.score:.2f})")
        result = await app.run(question, provider=model)
    print("Answer:", printable(result.output, keep="\n\t"))


if __name__ == "__main__":
    sys.stdout.reconfigure(errors="replace")  # Not every console can show every note.
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("question")
    parser.add_argument("--model", help='a provider, such as "ollama:qwen3"')
    try:
        asyncio.run(answer(**vars(parser.parse_args())))
    except (ThenaError, OSError, ValueError) as error:
        sys.exit(str(error))
