"""Installs conda-forge's Ollama and llama.cpp with two tiny models, and serves them on loopback.

Anything that is missing is a failure, never a skip.
"""

import contextlib
import hashlib
import json
import os
import shutil
import signal
import subprocess
import time
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest
from standin import closed_port

HERE = Path(__file__).parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "thena-test-servers"
# A prefix for each: beside llama.cpp, Ollama loads the wrong libggml and aborts.
PACKAGES = {"ollama": "ollama=0.24.0=cpu*", "llama": "llama.cpp=9222=cpu*"}
OLLAMA = CACHE / "ollama/bin/ollama"


@pytest.fixture(scope="session")
def urls():
    recipe = b"".join(path.read_bytes() for path in (Path(__file__), HERE / "smol.modelfile"))
    installed = CACHE / f"installed-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if not installed.exists():
        shutil.rmtree(CACHE, ignore_errors=True)
        CACHE.mkdir(parents=True)
        for name, package in PACKAGES.items():
            call("micromamba", "create", "-qy", "-p", CACHE / name, "-c", "conda-forge", package)
    ollama = closed_port()
    environment = os.environ | {
        "HOME": str(CACHE),
        "OLLAMA_CONTEXT_LENGTH": "2048",
        "OLLAMA_HOST": ollama,
        "OLLAMA_MODELS": str(CACHE / "models"),
        "OLLAMA_NO_CLOUD": "1",
    }
    with serving([OLLAMA, "serve"], f"{ollama}/api/version", environment):
        if not installed.exists():
            create_models(environment)
            installed.touch()
        llama = closed_port()
        options = "-m smol.gguf --alias smol --host 127.0.0.1 --offline --no-webui --jinja"
        options += f" --port {llama.rpartition(':')[2]} -c 2048 -n 200 -np 1 -t 1 --temp 0"
        command = [CACHE / "llama/bin/llama-server", *options.split()]
        with serving([*command, "--chat-template-file", HERE / "smol.jinja"], f"{llama}/health"):
            yield SimpleNamespace(ollama=ollama, llama=llama)


def call(*command, env=None):
    return subprocess.check_output(command, cwd=CACHE, env=env, text=True)


@contextlib.contextmanager
def serving(command, health, environment=None):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    log = CACHE / f"{command[0].name}.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, cwd=CACHE, env=environment, stdout=output, stderr=output, process_group=0
        )
    try:
        for _ in range(600):
            assert server.poll() is None, log.read_text()[-2000:]
            try:
                direct.open(health, timeout=2).close()
                break
            except urllib.error.HTTPError as loading:
                loading.close()
            except OSError:
                pass
            time.sleep(0.1)
        else:
            pytest.fail(f"{command[0].name} did not start: {log.read_text()[-2000:]}")
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(server.pid, signal.SIGKILL)  # Its own group, which holds Ollama's runners.
        server.wait()


def create_models(environment):
    def create(name, modelfile):
        (CACHE / "Modelfile").write_text(modelfile)
        call(OLLAMA, "create", name, env=environment)

    chat = download("HuggingFaceTB/SmolLM2-135M-Instruct", "chat")
    create("unquantized", f"FROM {chat}")
    shown = call(OLLAMA, "show", "unquantized", "--modelfile", env=environment)
    weights = next(line[5:] for line in shown.splitlines() if line.startswith("FROM "))
    # Ollama's converter records the wrong pre-tokenizer, and this llama.cpp is slow on F16.
    fix = "tokenizer.ggml.pre=str:smollm"
    call(CACHE / "llama/bin/llama-quantize", "--override-kv", fix, weights, "smol.gguf", "Q8_0")
    create("smol", (HERE / "smol.modelfile").read_text())

    # `ollama create` confuses the two config.json files of this model, so they become one.
    embed = download("sentence-transformers/all-MiniLM-L6-v2", "embed")
    configs = [json.loads((embed / at / "config.json").read_text()) for at in (".", "1_Pooling")]
    (embed / "config.json").write_text(json.dumps(configs[0] | configs[1]))
    modules = embed / "modules.json"
    modules.write_text(modules.read_text().replace('"1_Pooling"', '"."'))
    shutil.rmtree(embed / "1_Pooling")
    create("minilm", f"FROM {embed}\nPARAMETER num_thread 1")


def download(repository, folder):
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.txt", "model.safetensors"]
    snapshot_download(
        repository, local_dir=CACHE / folder, allow_patterns=wanted, ignore_patterns="onnx/*"
    )
    return CACHE / folder
