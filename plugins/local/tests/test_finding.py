"""Finding a model's files, and what is said when that fails. No model is needed."""

import asyncio
import json
import subprocess
import sys

import pytest

from thena_core import Agent, ConfigError, Image, Message, ProviderError, Request, Resources, Thena
from thena_local import Local

# Whole, but with no chat template: that error shows that every file was found.
BASE_MODEL = dict.fromkeys(
    ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"], b"{}"
)


@pytest.fixture
def on_hub(hub, tmp_path):
    def make(model="acme/chat", **settings):
        return Local(model, hub_url=hub.url, cache_dir=tmp_path, token="secret", **settings)

    return make


async def ask(provider, content="Hi"):
    async with Resources() as resources:
        messages = [Message(role="user", content=content)]
        return await provider.chat(Request(messages=messages, resources=resources))


async def test_only_needed_files_are_downloaded_and_only_once(hub, on_hub, capsys):
    hub.files = BASE_MODEL | {"onnx/model.onnx": b"x", "pytorch_model.bin": b"x", "a.gguf": b"x"}
    with pytest.raises(ConfigError, match="no chat template"):
        await ask(on_hub())
    assert hub.fetched == list(BASE_MODEL)
    assert "acme/chat/model.safetensors: 100%" in capsys.readouterr().err

    hub.failure = 503, ""
    with pytest.raises(ConfigError, match="no chat template"):
        await ask(on_hub())
    assert capsys.readouterr() == ("", "")


async def test_shards_are_those_of_the_index_and_a_missing_one_is_fetched(
    hub, on_hub, tmp_path, capsys
):
    shards = {"a": "model-1.safetensors", "b": "model-2.safetensors"}
    hub.files = BASE_MODEL | dict.fromkeys([*shards.values(), "consolidated.safetensors"], b"x")
    hub.files["model.safetensors.index.json"] = json.dumps({"weight_map": shards}).encode()
    for _ in range(2):
        with pytest.raises(ConfigError, match="no chat template"):
            await ask(on_hub(progress=False))
        last = next(tmp_path.rglob("model-2.safetensors"))
        last.resolve().unlink()
        last.unlink(missing_ok=True)
    weights = [name for name in hub.fetched if name.endswith(".safetensors")]
    assert weights == [*shards.values(), "model-2.safetensors"]
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("model", ["acme/chat", "acme/chat/small.gguf"])
@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ((404, "RepoNotFound"), "neither a folder here nor a model.*spelling"),
        ((401, ""), "neither a folder here nor a model.*private"),
        ((403, "GatedRepo"), "gated. Accept its terms"),
        ((404, "RevisionNotFound"), "no revision"),
        ((403, ""), "refuses access"),
    ],
)
async def test_a_refusal_of_the_hub_names_the_fix(hub, on_hub, model, failure, message):
    hub.failure = failure
    with pytest.raises(ConfigError, match=message):
        await ask(on_hub(model))


async def test_no_network_and_no_copy(hub, on_hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ProviderError, match="not in the cache.*Check the network") as caught:
        await ask(on_hub())
    assert caught.value.retryable


@pytest.mark.parametrize(
    ("model", "files", "message"),
    [
        ("acme/chat", ["q4.gguf", "q8.gguf"], 'Name one, as in "acme/chat/q4.gguf"'),
        ("acme/chat", ["config.json", "pytorch_model.bin"], "lacks tokenizer.json.*safetensors"),
        ("acme/chat/q5.gguf", ["q4.gguf"], "Check the file's name"),
        ("acme/chat/q4.gguf", ["q4.gguf"], "no readable GGUF file"),
    ],
)
async def test_a_repository_without_a_usable_model(hub, on_hub, model, files, message):
    hub.files = dict.fromkeys(files, b"x")
    with pytest.raises(ConfigError, match=message):
        await ask(on_hub(model))


async def test_cancelling_a_run_stops_its_download_and_the_next_run_starts_again(hub, on_hub):
    hub.files, hub.endless = BASE_MODEL, "model.safetensors"
    async with Thena(Agent("a", provider=on_hub(progress=False))) as app:
        run = app.start("Hi")
        assert await asyncio.to_thread(hub.sending.wait, 60)
        run.cancel()
        assert (await run).status == "cancelled"
        assert await asyncio.to_thread(hub.hung_up.wait, 60)
        hub.endless = None
        with pytest.raises(ConfigError, match="no chat template"):
            await app.run("Hi")


async def test_paths_that_hold_no_model(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    for path, message in [
        (tmp_path / "gone", "no folder or file at"),
        ("./models/gone", "no folder or file at"),
        ("qwen3", "OWNER/NAME"),
        ("", "needs a model"),
        (tmp_path, "lacks tokenizer.json, tokenizer_config.json, model.safetensors"),
        (tmp_path / "config.json", "not a .gguf file"),
    ]:
        with pytest.raises(ConfigError, match=message):
            await ask(Local(path))


async def test_a_chat_template_in_another_encoding_is_named(tmp_path):
    for name, content in BASE_MODEL.items():
        (tmp_path / name).write_bytes(content)
    (tmp_path / "chat_template.jinja").write_text("{{ messages }}", encoding="utf-16")
    with pytest.raises(ConfigError, match="chat_template.jinja is not UTF-8"):
        await ask(Local(tmp_path))


async def test_an_image_is_refused_before_any_download(hub, on_hub):
    hub.files = BASE_MODEL
    with pytest.raises(ProviderError, match="reads only text"):
        await ask(on_hub(), ["What is this?", Image(b"png")])
    assert hub.fetched == []


async def test_the_option_configures_the_provider_string(hub, tmp_path):
    hub.files = BASE_MODEL
    settings = {"hub_url": hub.url, "cache_dir": tmp_path, "token": "secret", "progress": False}
    async with Thena(Agent("a", provider="local:acme/chat"), local=settings) as app:
        with pytest.raises(ConfigError, match="acme/chat has no chat template"):
            await app.run("Hi")
    assert list(tmp_path.rglob("model.safetensors"))
    assert "secret" not in repr(Local(**settings))


def test_importing_the_plugin_loads_no_heavy_library():
    heavy = "{'mistralrs', 'huggingface_hub', 'jinja2', 'tqdm'}"
    code = f"import sys, thena_local; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
