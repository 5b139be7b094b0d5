"""The estimate against a real tokenizer. `pytest -m model -s` prints the ratios."""

import argparse
import base64
import json
import random
import uuid
from pathlib import Path
from pydoc_data.topics import topics

import pytest

from thena_window._tokens import in_text

pytestmark = pytest.mark.model

seeded = random.Random(7)
ROWS = [
    {"id": seeded.randrange(10**6), "state": "open", "price": seeded.randrange(9999) / 100}
    for _ in range(200)
]
SAMPLES = {
    "English": topics["objects"] + topics["naming"],
    "Python": Path(argparse.__file__).read_text(),
    "JSON": json.dumps(ROWS),
    "CSV": "\n".join(",".join(map(str, row.values())) for row in ROWS),
    "UUIDs": "\n".join(str(uuid.UUID(int=seeded.getrandbits(128))) for _ in range(100)),
    "Base64": base64.b64encode(seeded.randbytes(3000)).decode(),
    "Emoji": "".join(chr(seeded.randrange(0x1F600, 0x1F640)) for _ in range(200)),
    "German": "Die Lieferung verzögert sich leider, weil ein Ersatzteil noch nicht angekommen ist.",
    "Russian": "К сожалению, доставка задерживается, потому что запасная деталь ещё не пришла.",
    "Chinese": "很抱歉，由于备件尚未到货，您的订单将推迟发出。我们会在下周一通知您送货时间。",
    "Japanese": "申し訳ありませんが、部品がまだ届いていないため、ご注文の発送が遅れております。",
    "Korean": "죄송합니다. 부품이 아직 도착하지 않아 주문하신 상품의 배송이 늦어지고 있습니다.",
}


@pytest.fixture(scope="module")
def tokenizer():
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    path = hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", "tokenizer.json")
    return Tokenizer.from_file(path).compile()


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_is_cautious_but_not_wasteful(tokenizer, kind):
    ratio = in_text(SAMPLES[kind]) / len(tokenizer.encode(SAMPLES[kind]).ids)
    print(f"{kind}: {ratio:.2f}")
    assert 0.9 < ratio < 1.7
