"""Finds the `accurate` preset's pretrained network: in the cache, a folder, or on the hub."""

import hashlib
from importlib.util import find_spec
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from contourflow.algorithms.inference import has_onnxruntime
from contourflow.errors import InputError

REPOSITORY = "timm/resnet18.a1_in1k"
WEIGHTS_FILE = "model.safetensors"
# Part of the cached file's name: raise it when the graph that is built changes.
GRAPH_VERSION = 1


def backbone_path(folder: str | None) -> Path:
    """The graph, built on first use from `folder` or from the hub."""
    weights = None if folder is None else _in_folder(Path(folder))
    origin = "hub" if weights is None else hashlib.sha256(weights.read_bytes()).hexdigest()[:16]
    cache = user_cache_path("contourflow", ensure_exists=True)
    # OpenCV takes longer over 8-bit weights than over exact ones.
    quantised = has_onnxruntime()
    path = cache / f"resnet18-{origin}{'' if quantised else '-exact'}-v{GRAPH_VERSION}.onnx"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            if not all(map(find_spec, ("onnx", "safetensors", "huggingface_hub"))):
                raise InputError(
                    "the accurate preset needs its extra: pip install '.[accurate]' in the checkout"
                )
            _build(weights or _download(), path, quantised)
    return path


def _in_folder(folder: Path) -> Path:
    if not (folder / WEIGHTS_FILE).is_file():
        raise InputError(f"levelset.backbone: {folder} holds no {WEIGHTS_FILE} of {REPOSITORY}")
    return folder / WEIGHTS_FILE


def _download() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, WEIGHTS_FILE))
    except OSError as error:
        raise InputError(
            f"cannot download {REPOSITORY} ({type(error).__name__}): fetch "
            f"https://huggingface.co/{REPOSITORY}/resolve/main/{WEIGHTS_FILE} into a folder, "
            "and pass --set levelset.backbone=FOLDER"
        ) from error


def _build(weights: Path, path: Path, quantised: bool) -> None:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    from contourflow.algorithms.segmentation.deep.resnet import write_exact, write_quantised

    partial = path.with_suffix(".partial")
    try:
        (write_quantised if quantised else write_exact)(load_file(weights), partial)
    except (SafetensorError, KeyError) as error:
        raise InputError(f"{weights} is damaged, or is not {REPOSITORY}: {error}") from error
    partial.replace(path)
