"""The shape model's file: named arrays in NumPy's `.npz` archive, with a version and no pickle."""

import io
import zipfile
import zlib
from pathlib import Path

import numpy as np

from contourflow.algorithms.arrays import Array
from contourflow.algorithms.incremental_pca import Subspace
from contourflow.algorithms.shape.modes import Modes
from contourflow.algorithms.shape.training import ShapeModel
from contourflow.errors import InputError

VERSION = 1
VERSION_NAME = "contourflow_shapes"
MAX_BYTES = 16 * 2**20  # Unpacked. A model holds under 1 MB.
# The same letter is the same length everywhere.
AXES = {
    "mean": "yx",
    "basis": "kyx",
    "singular_values": "k",
    "coefficients": "nk",
    "mode_means": "myx",
    "mode_sigmas": "myx",
    "mode_rates": "m",
    "transitions": "mm",
    "period": "",
}
POSITIVE = ("singular_values", "mode_sigmas", "mode_rates", "transitions")
MIN_LENGTHS = {"y": 2, "x": 2, "k": 0, "n": 2, "m": 1}


def encode_shape_model(model: ShapeModel) -> bytes:
    subspace, modes = model.subspace, model.modes
    packed = io.BytesIO()
    np.savez_compressed(
        packed,
        contourflow_shapes=VERSION,
        mean=model.mean,
        basis=subspace.basis.reshape(len(subspace.basis), *model.mean.shape),
        singular_values=subspace.singular_values,
        coefficients=model.coefficients,
        mode_means=modes.means,
        mode_sigmas=modes.sigmas,
        mode_rates=modes.rates,
        transitions=modes.transitions,
        period=model.period or 0,
    )
    return packed.getvalue()


def read_shape_model(path: Path) -> ShapeModel:
    """Raises InputError for a missing, damaged or foreign file."""
    try:
        with path.open("rb") as file:
            if file.read(2) != b"PK":
                raise _foreign(path)
            with zipfile.ZipFile(file) as archive:
                arrays = _unpack(archive, path)
    except InputError:
        raise
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"shape model {path}: {error.strerror}") from None
    except _DAMAGE as error:
        reason = " ".join(str(error).split())
        raise InputError(f"shape model {path} is damaged: {reason}") from None
    mean = arrays["mean"].ravel()
    basis = arrays["basis"].reshape(len(arrays["basis"]), mean.size)
    subspace = Subspace(mean, basis, arrays["singular_values"], float(len(arrays["coefficients"])))
    rates, transitions = (arrays[name].astype(float) for name in ("mode_rates", "transitions"))
    modes = Modes(arrays["mode_means"], arrays["mode_sigmas"], rates, transitions)
    return ShapeModel(subspace, modes, arrays["coefficients"], int(arrays["period"]) or None)


# What zipfile and NumPy raise for a cut-off or altered archive.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    OSError,
    EOFError,
    KeyError,
    ValueError,
    RuntimeError,
    MemoryError,
)


def _foreign(path: Path) -> InputError:
    return InputError(f"{path} is not a shape model: make one with `contourflow shapes learn`")


def _unpack(archive: zipfile.ZipFile, path: Path) -> dict[str, Array]:
    def read(name: str) -> Array:
        # Reading a member to its end checks its CRC, before NumPy parses it.
        content = io.BytesIO(archive.read(f"{name}.npy"))
        return np.lib.format.read_array(content, allow_pickle=False)

    if f"{VERSION_NAME}.npy" not in archive.namelist():
        raise _foreign(path)
    if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
        raise InputError(f"shape model {path} is past the limit of {MAX_BYTES // 2**20} MB")
    if (version := read(VERSION_NAME).item()) != VERSION:
        raise InputError(
            f"shape model {path} has version {version!r}, and this release reads {VERSION}: "
            "upgrade contourflow, or learn the model again"
        )
    arrays = {name: read(name).astype(np.float32, order="C") for name in AXES}
    _check(arrays)
    return arrays


def _check(arrays: dict[str, Array]) -> None:
    lengths: dict[str, int] = {}
    for name, axes in AXES.items():
        values = arrays[name]
        if values.ndim != len(axes) or any(
            lengths.setdefault(axis, length) != length or length < MIN_LENGTHS[axis]
            for axis, length in zip(axes, values.shape, strict=True)
        ):
            raise ValueError(f"{name} has the wrong size")
        if not np.isfinite(values).all() or (name in POSITIVE and (values <= 0).any()):
            raise ValueError(f"{name} holds an impossible value")
