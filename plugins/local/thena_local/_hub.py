"""Downloads from the Hugging Face hub, into the cache that its other clients use."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub import errors
from tqdm import tqdm  # type: ignore[import-untyped, unused-ignore]

from thena_core import ConfigError, ProviderError, ThenaError
from thena_local._files import (
    GRAPHS,
    POOLING,
    SENTENCE_SETTINGS,
    SETTINGS,
    WEIGHTS,
    WEIGHTS_INDEX,
    Source,
    missing_embedder_files,
    missing_files,
    weight_files,
)

_OPTIONAL = ("generation_config.json", "chat_template.jinja", WEIGHTS_INDEX)


def fetch_chat_model(source: Source, cancelled: threading.Event) -> Path:
    """The model's folder or GGUF file. A whole copy in the cache is used without the network."""
    owner, name, *gguf = source.model.split("/", 2)
    repo = _Repo(f"{owner}/{name}", source, cancelled)
    with _explaining(source):
        if gguf:
            return repo.cached(gguf[0]) or repo.download(gguf[0], show=True)
        config = repo.cached("config.json")
        if config and not missing_files(config.parent):
            return config.parent
        return repo.download_folder()


def fetch_embedder(source: Source, cancelled: threading.Event) -> Path:
    """The same for the folder of an embedding model in ONNX form."""
    repo = _Repo(source.model, source, cancelled)
    with _explaining(source):
        config = repo.cached("config.json")
        if config and not missing_embedder_files(lambda file: repo.cached(file) is not None):
            return config.parent
        return repo.download_embedder()


@contextmanager
def _explaining(source: Source) -> Iterator[None]:
    try:
        yield
    except (ThenaError, CancelledError):
        raise
    except Exception as error:  # The client lets its transport's own errors through.
        raise _explained(error, source) from error


class _Repo:
    def __init__(self, name: str, source: Source, cancelled: threading.Event) -> None:
        self._name, self._source, self._cancelled = name, source, cancelled
        self._api = hub.HfApi(endpoint=source.hub_url, token=source.token)

    def cached(self, file: str) -> Path | None:
        source = self._source
        found = hub.try_to_load_from_cache(self._name, file, source.cache_dir, source.revision)
        return Path(found) if isinstance(found, str) else None

    def download_embedder(self) -> Path:
        files = self._listing()
        if lacking := missing_embedder_files(files.__contains__):
            raise ConfigError(
                f"{self._name} lacks {', '.join(lacking)}. Choose an embedding model in ONNX "
                'form, such as "Xenova/all-MiniLM-L6-v2".'
            )
        graph = next(file for file in GRAPHS if file in files)
        small = [
            self.download(file) for file in (*SETTINGS, POOLING, SENTENCE_SETTINGS) if file in files
        ]
        # A large model keeps its weights beside the graph. The graph, coming last, means whole.
        for file in (f"{graph}_data", graph):
            if file in files:
                self.download(file, show=True)
        return small[0].parent

    def download_folder(self) -> Path:
        files = self._listing()
        self._require_model(files)
        # Weights come last, so that an interrupted download never looks whole.
        small = [self.download(file) for file in (*SETTINGS, *_OPTIONAL) if file in files]
        folder = small[0].parent
        for file in weight_files(folder):
            self.download(file, show=True)
        return folder

    def download(self, file: str, *, show: bool = False) -> Path:
        if self._cancelled.is_set():
            raise CancelledError
        source = self._source
        label = f"{self._name}/{file}" if show and source.progress else None
        path = hub.hf_hub_download(
            self._name,
            file,
            revision=source.revision,
            cache_dir=source.cache_dir,
            endpoint=source.hub_url,
            token=source.token,
            tqdm_class=_progress_bar(label, self._cancelled),
        )
        return Path(path)

    def _listing(self) -> list[str]:
        listing = self._api.model_info(self._name, revision=self._source.revision, timeout=30)
        return [file.rfilename for file in listing.siblings or ()]

    def _require_model(self, files: list[str]) -> None:
        needed = (*SETTINGS, WEIGHTS_INDEX if WEIGHTS_INDEX in files else WEIGHTS)
        if not (lacking := [file for file in needed if file not in files]):
            return
        if ggufs := [file for file in files if file.endswith(".gguf")]:
            raise ConfigError(
                f'{self._name} holds GGUF files. Name one, as in "{self._name}/{ggufs[0]}". '
                f"It has: {', '.join(ggufs)}."
            )
        raise ConfigError(
            f"{self._name} lacks {', '.join(lacking)}. "
            "Choose a chat model in safetensors or GGUF form."
        )


def _progress_bar(label: str | None, cancelled: threading.Event) -> Any:
    """The client calls its bar for each piece that arrives, which is the one way to stop it."""

    class Bar(tqdm):  # type: ignore[misc, unused-ignore]
        monitor_interval = 0  # No thread of tqdm's stays behind.

        def __init__(self, *, total: int | None = None, initial: int = 0, **other: object) -> None:
            self._by_xet = "position" in other
            shown = label is not None and sys.stderr is not None
            super().__init__(
                desc=label,
                total=total,
                initial=initial,
                unit="B",
                unit_scale=True,
                disable=not shown,
                # A log file keeps every redraw.
                mininterval=0.1 if shown and sys.stderr.isatty() else 10,
            )

        def update(self, n: float | None = 1) -> None:
            if not cancelled.is_set():
                super().update(n)
            elif self._by_xet:  # It would print the error, and go on.
                self.close()
            else:
                raise CancelledError

        def update_transfer(self, *_: object, **__: object) -> None:
            """Without these two, a download by Xet draws a second bar."""

        set_transfer_postfix_str = update_transfer

    return Bar


def _explained(error: Exception, source: Source) -> ThenaError:
    model = source.model
    if isinstance(error, errors.LocalEntryNotFoundError) and isinstance(error.__cause__, Exception):
        error = error.__cause__
    sign_in = "run `hf auth login` or pass Local(token=...)"
    if isinstance(error, errors.GatedRepoError):
        return ConfigError(f"{model} is gated. Accept its terms on its hub page, then {sign_in}.")
    if isinstance(error, errors.RevisionNotFoundError):
        return ConfigError(f"{model} has no revision {source.revision!r}. Name a branch or commit.")
    if isinstance(error, errors.RemoteEntryNotFoundError):
        return ConfigError(f"The hub lacks a file of {model}. Check the file's name on its page.")
    status = error.response.status_code if isinstance(error, errors.HfHubHTTPError) else None
    if status in (401, 404) or isinstance(error, errors.HFValidationError):
        return ConfigError(
            f"{model!r} is neither a folder here nor a model on the Hugging Face hub. "
            f"Check the spelling. If the model is private, {sign_in}."
        )
    if status == 403:
        return ConfigError(
            f"The hub, or a proxy before it, refuses access to {model} (403). "
            f"Choose another model, or {sign_in} with an account that may read it."
        )
    if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
        return ProviderError(
            f"{model} cannot be saved: {error}. Make room, or choose Local(cache_dir=...)."
        )
    return ProviderError(
        f"{model} is not in the cache and could not be downloaded "
        f"({f'status {status}' if status else f'{type(error).__name__}: {error}'}). "
        "Check the network and try again, or name a folder that holds the model.",
        status=status,
        retryable=True,
    )
