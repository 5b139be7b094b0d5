"""The small model, variants of it, and a stand-in for the hub."""

import json
import struct
import threading
import time
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


@pytest.fixture(scope="session")
def small():
    """The folder of the small model."""
    paths = [hf_hub_download(SMALL, file) for file in ("generation_config.json", *FILES)]
    return Path(paths[0]).parent


@pytest.fixture
def variant(small, tmp_path):
    """Makes a copy of the small model with another template, configuration or tokens."""

    def make(*, template=None, tags=False, **config):
        folder = tmp_path / "model"
        folder.mkdir()
        (folder / "model.safetensors").symlink_to(small / "model.safetensors")
        for name in FILES[:3]:
            (folder / name).write_bytes((small / name).read_bytes())
        original = json.loads((small / "config.json").read_bytes())
        (folder / "config.json").write_text(json.dumps(original | config))
        if template is not None:
            (folder / "chat_template.jinja").write_text(template)
        if tags:  # As in Qwen: tokens of their own (here 3 and 4), which are not special.
            text = (small / "tokenizer.json").read_text(encoding="utf-8")
            text = text.replace("<repo_name>", "<tool_call>").replace("<reponame>", "<think>")
            tokenizer = json.loads(text)
            for token in tokenizer["added_tokens"][3:5]:
                token["special"] = False
            (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
        return folder

    return make


@pytest.fixture
def gguf(small, tmp_path):
    """The small model as a GGUF file."""

    def text(value):
        return struct.pack("<Q", len(value.encode())) + value.encode()

    def typed(value):
        if isinstance(value, list):
            items = [typed(item) for item in value]
            kind = struct.pack("<I", 5) if isinstance(value[0], int) else items[0][:4]
            head = struct.pack("<I", 9) + kind + struct.pack("<Q", len(items))
            return head + b"".join(item[4:] for item in items)
        if isinstance(value, str):
            return struct.pack("<I", 8) + text(value)
        return (
            struct.pack("<If", 6, value)
            if isinstance(value, float)
            else struct.pack("<II", 4, value)
        )

    config, tokenizer, chat = (json.loads((small / name).read_bytes()) for name in FILES[:3])
    tokens = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    head_size = config["hidden_size"] // config["num_attention_heads"]
    header = {
        "general.architecture": "llama",
        "llama.block_count": config["num_hidden_layers"],
        "llama.context_length": config["max_position_embeddings"],
        "llama.embedding_length": config["hidden_size"],
        "llama.feed_forward_length": config["intermediate_size"],
        "llama.attention.head_count": config["num_attention_heads"],
        "llama.attention.head_count_kv": config["num_key_value_heads"],
        "llama.attention.layer_norm_rms_epsilon": config["rms_norm_eps"],
        "llama.rope.dimension_count": head_size,
        "llama.rope.freq_base": float(config["rope_theta"]),
        "llama.vocab_size": len(tokens),
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if token in special else 1 for token in tokens],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.bos_token_id": config["bos_token_id"],
        "tokenizer.ggml.eos_token_id": config["eos_token_id"],
        "tokenizer.chat_template": chat["chat_template"],
    }
    renames = {
        "model.embed_tokens": "token_embd",
        "model.norm": "output_norm",
        "model.layers": "blk",
        "input_layernorm": "attn_norm",
        "post_attention_layernorm": "ffn_norm",
        "self_attn.o": "attn_output",
        "self_attn.": "attn_",
        "mlp.": "ffn_",
        "_proj": "",
    }
    weights = (small / "model.safetensors").read_bytes()
    start = 8 + int.from_bytes(weights[:8], "little")
    tensors = json.loads(weights[8:start])
    tensors.pop("__metadata__", None)
    index, blocks, offset = b"", [], 0
    for name, tensor in tensors.items():
        for old, new in renames.items():
            name = name.replace(old, new)
        shape, (begin, end) = tensor["shape"], tensor["data_offsets"]
        data = weights[start + begin : start + end]
        if "attn_q" in name or "attn_k" in name:  # GGUF interleaves the halves of each head.
            width = len(data) // shape[0]
            order = (
                row - row % head_size + row % head_size // 2 + row % 2 * head_size // 2
                for row in range(shape[0])
            )
            data = b"".join(data[row * width : (row + 1) * width] for row in order)
        bfloat16 = 30
        index += text(name)
        index += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], bfloat16, offset)
        blocks.append(data)
        offset += len(data)
    front = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), len(header))
    front += b"".join(text(key) + typed(value) for key, value in header.items()) + index
    path = tmp_path / "small.gguf"
    with path.open("wb") as file:
        file.writelines([front, bytes(-len(front) % 32), *blocks])
    yield path
    path.unlink()


class Hub(ThreadingHTTPServer):
    """Serves `files` as any repository, or fails with `failure`: a status and an error code."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), HubHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.fetched, self.failure, self.endless = {}, [], None, None
        self.sending, self.hung_up = threading.Event(), threading.Event()


class HubHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        hub, commit = self.server, "a" * 40
        if hub.failure:
            return self.answer(hub.failure[0], b"", {"X-Error-Code": hub.failure[1]})
        if self.path.startswith("/api/"):
            listing = {"id": "acme/chat", "siblings": [{"rfilename": name} for name in hub.files]}
            return self.answer(200, json.dumps(listing).encode(), {})
        name = self.path.partition("/resolve/main/")[2]
        if name not in hub.files:
            return self.answer(404, b"", {"X-Error-Code": "EntryNotFound"})
        headers = {"X-Repo-Commit": commit, "ETag": sha256(name.encode()).hexdigest()}
        if self.command == "GET":
            hub.fetched.append(name)
        if name != hub.endless:
            return self.answer(200, hub.files[name], headers)
        self.answer(200, b"", headers | {"Content-Length": 10**9})
        try:
            while self.command == "GET":
                self.wfile.write(bytes(1 << 20))
                hub.sending.set()
                time.sleep(0.05)
        except OSError:
            hub.hung_up.set()
        return None

    do_HEAD = do_GET

    def answer(self, status, body, headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)


@pytest.fixture
def hub():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
