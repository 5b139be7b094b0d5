import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

from thena_core import ConfigError, Resources
from thena_local import Local

MINI = "Xenova/all-MiniLM-L6-v2"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "onnx/model.onnx")


async def embed(model, texts, **settings):
    async with Resources() as resources:
        return await Local(model, progress=False, **settings).embed(texts, resources)


def cosine(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


async def test_only_the_needed_files_are_downloaded_and_only_once(hub, tmp_path):
    hub.files = dict.fromkeys([*FILES, "onnx/model_quantized.onnx", "model.safetensors"], b"{}")
    for _ in range(2):
        with pytest.raises(ConfigError, match="acme/embed cannot be loaded"):
            await embed("acme/embed", ["a"], hub_url=hub.url, cache_dir=tmp_path)
        hub.failure = (500, "")
    assert hub.fetched == list(FILES)


async def test_a_model_that_is_not_onnx_is_refused_before_any_download(hub, tmp_path):
    hub.files = dict.fromkeys([*FILES[:3], "model.safetensors"], b"{}")
    with pytest.raises(ConfigError, match="lacks onnx/model.onnx. Choose an embedding model"):
        await embed("acme/embed", ["a"], hub_url=hub.url, cache_dir=tmp_path)
    assert hub.fetched == []


async def test_wrong_arguments_name_the_fix(hub, tmp_path):
    with pytest.raises(ConfigError, match="lacks config.json.*Name a folder"):
        await embed(tmp_path, ["a"])
    with pytest.raises(ConfigError, match="a list of texts"):
        await embed(MINI, "a")
    with pytest.raises(ConfigError, match="needs a model"):
        await embed("", ["a"])
    hub.failure = (404, "RepoNotFound")
    with pytest.raises(ConfigError, match="Check the spelling"):
        await embed("acme/none", ["a"], hub_url=hub.url, cache_dir=tmp_path)


@pytest.mark.model
async def test_vectors_are_near_by_meaning():
    texts = ["A cat sleeps.", "The kitten is napping.", "Interest rates rose.", ""]
    cat, kitten, rates, empty = await embed(MINI, texts)
    assert cosine(cat, kitten) > 0.5 > 0.2 > cosine(cat, rates)
    assert math.hypot(*cat) == pytest.approx(1) == math.hypot(*empty)


@pytest.mark.model
async def test_the_end_of_a_long_text_counts():
    start = "The committee met and approved the minutes. " * 150
    texts = [start + "Volcanoes erupt with lava. " * 150, start + "Cats purr. " * 150, "volcano"]
    lava, cats, volcano = await embed(MINI, texts)
    assert cosine(lava, volcano) > cosine(cats, volcano) + 0.1


@pytest.mark.model
async def test_a_folder_may_ask_for_its_own_pooling(tmp_path):
    for name in FILES:
        (tmp_path / Path(name).name).symlink_to(hf_hub_download(MINI, name))
    [mean] = await embed(tmp_path, ["A cat sleeps."])
    assert [mean] == await embed(MINI, ["A cat sleeps."])
    pooling = tmp_path / "1_Pooling/config.json"
    pooling.parent.mkdir()
    pooling.write_text(json.dumps({"pooling_mode_cls_token": True}))
    assert cosine(mean, *await embed(tmp_path, ["A cat sleeps."])) < 0.9
    pooling.write_text(json.dumps({"pooling_mode_lasttoken": True}))
    with pytest.raises(ConfigError, match="pooling_mode_lasttoken"):
        await embed(tmp_path, ["A cat sleeps."])


@pytest.mark.model
def test_a_program_prints_nothing_and_leaves_no_device_id(tmp_path):
    config, *_ = [hf_hub_download(MINI, name) for name in FILES]
    folder = Path(config).parent
    program = (
        "import asyncio, sys, thena_core, thena_local\n"
        "asyncio.run(thena_local.Local(sys.argv[1]).embed(['a'], thena_core.Resources()))"
    )
    env = os.environ | {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path)}
    env.pop("ORT_DISABLE_TELEMETRY", None)
    done = subprocess.run([sys.executable, "-c", program, folder], env=env, capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert list(tmp_path.iterdir()) == []
