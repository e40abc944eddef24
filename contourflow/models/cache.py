"""Downloads pretrained weights, checks them, and caches the ONNX graphs built from them."""

import hashlib
import logging
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path
from tqdm import tqdm

from contourflow.algorithms.inference import import_onnxruntime
from contourflow.errors import InputError

Weights = Mapping[str, NDArray[Any]]

WEIGHTS_FILE = "model.safetensors"
CHECKSUM_FILE = "checksums.txt"
BUILD_PACKAGES = ("huggingface_hub", "onnx", "safetensors")
# Weights get 7 bits. With 8, sums overflow on x86 processors that lack VNNI.
INT_WEIGHTS = {"per_channel": True, "reduce_range": True}


@dataclass(frozen=True, slots=True, kw_only=True)
class Pretrained:
    """One weights file on Hugging Face."""

    repository: str
    revision: str  # A commit's full hash.
    sha256: str  # Of the weights file.
    extra: str  # The extra of this package that installs what building needs.
    folder_setting: str  # The setting by which users name a folder with the weights file.

    @property
    def url(self) -> str:
        return f"https://huggingface.co/{self.repository}/resolve/{self.revision}/{WEIGHTS_FILE}"


def cached_graphs(
    model: Pretrained,
    name: str,
    build: Callable[[Weights, Path], None],
    folder: Path | None = None,
) -> Path:
    """Return the directory that `build` filled, and call `build` only if there is none yet.

    Any number of processes may call this at once: one builds, and the others wait for it.

    Args:
        model: The weights to build from.
        name: Names the directory. It must change whenever `build` would write something else.
        build: Writes files into the empty directory that it is given.
        folder: Holds the weights file, in place of a download.
    """
    weights = None if folder is None else _weights_in(folder, model)
    root = user_cache_path("contourflow")
    graphs = root / f"{name}-{model.sha256[:12]}"
    # Before the lock, so that a read-only cache in a container image works.
    if _is_complete(graphs):
        return graphs
    require_extra(model)
    try:
        root.mkdir(parents=True, exist_ok=True)
        with FileLock(root / f"{graphs.name}.lock"):
            if not _is_complete(graphs):
                _build(model, weights or download(model), build, graphs)
    except OSError as error:
        raise InputError(
            f"cannot store {model.repository} in {root}: {error.strerror or error}"
        ) from error
    return graphs


def has_extra() -> bool:
    """Whether the packages that download and build a model are installed."""
    return all(map(find_spec, BUILD_PACKAGES))


def require_extra(model: Pretrained) -> None:
    if not has_extra():
        raise InputError(
            f"{model.repository} needs the {model.extra} extra: "
            f"pip install '.[{model.extra}]' in the checkout"
        )


def download(model: Pretrained) -> Path:
    """Return the checked weights file, from Hugging Face's own cache if it is there."""
    # The library reads this when it loads.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    import huggingface_hub as hub

    # It warns at every retry, and users should get one line.
    hub.logging.set_verbosity_error()
    advice = (
        f"try again, or save {model.url} in a folder and pass --set {model.folder_setting}=FOLDER"
    )
    file, revision = (model.repository, WEIGHTS_FILE), model.revision
    try:
        if not hub.try_to_load_from_cache(*file, revision=revision):
            # Without a network this fails at once, where a download retries for over 20 seconds.
            hub.get_hf_file_metadata(hub.hf_hub_url(*file, revision=revision), token=False)
        # The files are public, so the user's token stays here.
        path = Path(hub.hf_hub_download(*file, revision=revision, token=False))
    except Exception as error:  # Its HTTP client, and so the errors' type, differs by version.
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(f"cannot download {model.repository} ({cause}): {advice}") from error
    if _sha256(path) != model.sha256:
        # The path is a link into the library's store. Both must go for a new download to start.
        path.resolve().unlink()
        path.unlink(missing_ok=True)
        raise InputError(f"the download of {model.repository} was cut off or altered: {advice}")
    return path


def quantise_matmuls(source: Path, target: Path) -> None:
    """Write `source` again, with its products by constant matrices done in integers."""
    with _quantiser() as quantiser:
        quantiser.quantize_dynamic(source, target, op_types_to_quantize=["MatMul"], **INT_WEIGHTS)


def quantise_convolutions(
    source: Path, target: Path, examples: Iterable[Mapping[str, NDArray[Any]]]
) -> None:
    """Write `source` again all in integers, with the ranges that it has on the example inputs."""
    remaining = iter(examples)
    reader = SimpleNamespace(get_next=lambda: next(remaining, None))
    with _quantiser() as quantiser:
        quantiser.quantize_static(
            source, target, reader, activation_type=quantiser.QuantType.QUInt8, **INT_WEIGHTS
        )


@contextmanager
def _quantiser() -> Iterator[ModuleType]:
    # It gives advice through the root logger.
    logging.disable(logging.WARNING)
    try:
        yield import_onnxruntime("onnxruntime.quantization")
    finally:
        logging.disable(logging.NOTSET)


def _weights_in(folder: Path, model: Pretrained) -> Path:
    path = folder / WEIGHTS_FILE
    try:
        if _sha256(path) == model.sha256:
            return path
        problem = f"is damaged, or is not {model.repository}"
    except OSError as error:
        problem = f"cannot be read ({error.strerror})"
    raise InputError(f"{model.folder_setting}: {path} {problem}: get it from {model.url}")


def _build(
    model: Pretrained, weights: Path, build: Callable[[Weights, Path], None], graphs: Path
) -> None:
    from safetensors.numpy import load_file

    if graphs.exists():
        shutil.rmtree(graphs)
    graphs.mkdir()
    with tqdm(desc=f"Preparing {model.repository}", bar_format="{desc}", leave=False, disable=None):
        build(load_file(weights), graphs)
    # Written last: a build that was interrupted has none, and is done again.
    (graphs / CHECKSUM_FILE).write_bytes(_checksums(graphs))


def _is_complete(graphs: Path) -> bool:
    try:
        return (graphs / CHECKSUM_FILE).read_bytes() == _checksums(graphs)
    except OSError:
        return False


def _checksums(graphs: Path) -> bytes:
    files = sorted(path for path in graphs.iterdir() if path.name != CHECKSUM_FILE)
    return "".join(f"{_sha256(path)}  {path.name}\n" for path in files).encode()


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
