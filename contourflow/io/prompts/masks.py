"""Reads masks in the forms that people save them, as object ids per pixel."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from contourflow.algorithms.arrays import Array, Mask
from contourflow.errors import InputError, error_context
from contourflow.io.images import open_image
from contourflow.io.palette import MASK_PALETTE
from contourflow.limits import MAX_OBJECT_ID

# A single grey value up to this is a label; a brighter one just means "object".
MAX_SINGLE_LABEL = 31
VOID_LABEL = 255  # In PASCAL VOC and DAVIS: an unlabelled band around objects.
MAX_PAINTED_COLOURS = 32


@dataclass(frozen=True, slots=True)
class ColourParams:
    """Fractions of the distance from the background to the farthest colour."""

    flat: float = 0.012  # Neighbouring pixels this close form a flat area.
    same: float = 0.06  # A pixel this close to a colour has that colour.
    distinct: float = 0.25  # Colours farther apart are different objects.


COLOUR = ColourParams()


def read_labels(path: Path, size: tuple[int, int] | None = None) -> Array:
    """Object ids as uint16, 0 for the background. `size` is the frame's, if it must match."""
    with open_image(path) as stored:
        lossy = stored.format in ("JPEG", "MPO")
        if size is not None and sorted(stored.size) != sorted(size):
            raise _other_size(path, stored.size, size)
        image = ImageOps.exif_transpose(stored)
    if size is not None and image.size != size:
        raise _other_size(path, image.size, size)
    with error_context(path):
        if not lossy and has_void(image):
            labels = np.asarray(image).astype(np.uint16)
            return labels * (labels != VOID_LABEL)
        return _labels_of(image, lossy).astype(np.uint16, copy=False)


def has_void(image: Image.Image) -> bool:
    """Whether the mask holds 255 as the void label, and not as an object."""
    return image.mode in ("P", "L") and image.histogram()[VOID_LABEL] > 0 and is_numbered(image)


def is_numbered(image: Image.Image) -> bool:
    """Whether the mask numbers its objects from 1 up, so that 255 would be the void label."""
    if image.mode not in ("P", "L"):
        return False
    labels = np.flatnonzero(image.histogram()[1:VOID_LABEL]) + 1
    if not labels.size or labels[-1] == VOID_LABEL - 1:
        return False
    if labels[-1] <= MAX_SINGLE_LABEL:
        return True
    colours = np.reshape(image.getpalette() or [], (-1, 3))
    return len(colours) > labels[-1] and bool((colours[labels] == MASK_PALETTE[labels]).all())


def _other_size(path: Path, found: tuple[int, int], size: tuple[int, int]) -> InputError:
    return InputError(
        f"{path}: the mask's size is {found[0]}x{found[1]}, but the frame's is {size[0]}x{size[1]}"
    )


def _labels_of(image: Image.Image, lossy: bool) -> Array:
    if image.mode == "P" and (labels := _palette_labels(image)) is not None:
        return labels
    if image.mode in ("L", "F") or image.mode.startswith("I"):
        stored = np.asarray(image)
        if stored.dtype not in (np.uint8, np.uint16):
            stored = np.nan_to_num(stored.astype(np.float32))
        return _painted_labels(stored[..., None], lossy)
    if image.mode == "1":
        return _labels_of(image.convert("L"), lossy)
    pixels = np.asarray(image.convert("RGBA"))
    colours, alpha = pixels[..., :3], pixels[..., 3]
    if alpha.min() <= alpha.max() // 2:
        return _layer_labels(colours, alpha > alpha.max() // 2)
    grey = (colours == colours[..., :1]).all()
    return _painted_labels(np.ascontiguousarray(colours[..., :1] if grey else colours), lossy)


def _palette_labels(image: Image.Image) -> Array | None:
    """The indices, unless they are only how an editor happened to number its colours."""
    indices = np.array(image)
    palette = np.zeros((256, 3), np.uint8)
    stored = np.reshape(image.getpalette() or [], (-1, 3))
    palette[: len(stored)] = stored
    used = np.flatnonzero(image.histogram())
    labelled = (palette[used] == MASK_PALETTE[used]).all()
    if not labelled:
        shown = np.asarray(image.convert("RGBA"))
        background_first = used[0] == 0 and not shown[indices == 0][0, :3].any()
        grey = (palette[used] == palette[used, :1]).all() and palette[used].any()
        if not background_first or grey or shown[indices > 0, 3].min(initial=255) == 0:
            return None
        if _is_soft(np.ascontiguousarray(shown[..., :3])):
            return None
    return np.minimum(indices, 1) if used.tolist() == [0, 255] else indices


def _layer_labels(colours: Array, opaque: Mask) -> Array:
    """A transparent image: a cut-out of one object, or a layer with a colour per object."""
    found = _Colours(colours[opaque]).values
    if 1 < len(found) <= MAX_PAINTED_COLOURS:
        layer = colours * opaque[..., None]
        low, high = _local_range(layer, 3)
        if (low == high).all(axis=2)[opaque].mean() > 0.5:
            return _painted_labels(layer, lossy=False)
    return opaque


def _painted_labels(pixels: Array, lossy: bool) -> Array:
    """`pixels` has one channel of any depth, or three of 8 bits."""
    if lossy or _is_soft(pixels):
        return _soft_labels(pixels)
    found = _Colours(pixels)
    colours = found.values
    if len(colours) == 1:
        return np.full(pixels.shape[:2], colours.any())
    background = _background(pixels)
    objects = (colours != background).any(axis=1)
    ids = np.zeros(len(colours), np.int64)
    ids[objects] = _ids_of(colours[objects], on_black=not background.any())
    if ids.max() > MAX_OBJECT_ID:
        raise InputError(f"label {ids.max()} is past the limit of {MAX_OBJECT_ID}")
    return found.paint(ids.astype(np.uint16))


def _ids_of(colours: Array, on_black: bool) -> Array:
    if on_black and colours.shape[1] == 1:
        values = colours[:, 0]
        if (values % 1 == 0).all() and (len(values) > 1 or values[0] <= MAX_SINGLE_LABEL):
            return values
    elif on_black:
        known = (colours[:, None] == MASK_PALETTE).all(axis=2)
        if known.any(axis=1).all() and (len(colours) > 1 or known.argmax() <= 6):
            return known.argmax(axis=1)
    return np.arange(1, len(colours) + 1)


def _soft_labels(pixels: Array) -> Array:
    """Find the colours of flat areas, and assign the blended pixels around them."""
    background = _background(pixels)
    offsets = pixels - background
    strength = np.linalg.norm(offsets, axis=2)
    scale = strength.max()
    if scale < 8 and (pixels % 1 == 0).all():
        return np.zeros(strength.shape, bool)  # Only compression noise.
    low, high = _local_range(pixels, 5)
    flat = ((high - low).max(axis=2) <= COLOUR.flat * scale) & (strength > COLOUR.distinct * scale)
    found = _Colours(pixels[flat])
    colours, counts = found.values - background, found.counts
    paints: list[Array] = []
    for position in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts >= 9)]:
        if all(np.linalg.norm(colours[position] - p) > COLOUR.distinct * scale for p in paints):
            paints.append(colours[position])
    plain = strength <= COLOUR.same * scale
    for colour in paints or [offsets[np.unravel_index(strength.argmax(), strength.shape)]]:
        plain |= np.linalg.norm(offsets - colour, axis=2) <= COLOUR.same * scale
    if plain.mean() < 0.5:
        raise InputError("looks like a photograph; a mask has a plain colour for each object")
    if len(paints) < 2:
        return strength > (np.linalg.norm(paints[0]) if paints else scale) / 2
    from scipy.ndimage import distance_transform_edt

    ordered = np.array(sorted(paints, key=tuple))
    seeds = np.zeros(strength.shape, np.intp)
    seeds[flat] = found.paint(np.linalg.norm(colours[:, None] - ordered, axis=2).argmin(axis=1))
    # By position, since a bright object's edge passes through the colours of dimmer ones.
    nearest = seeds[
        tuple(distance_transform_edt(~flat, return_distances=False, return_indices=True))
    ]
    return (nearest + 1) * (strength > np.linalg.norm(ordered, axis=1)[nearest] / 2)


def _is_soft(pixels: Array) -> bool:
    """Whether the colours are mostly steps between their neighbours, as on a blurred edge."""
    found = _Colours(pixels)
    if len(found.values) < 3:
        return False
    low, high = _local_range(pixels, 3)
    between = _Colours(pixels[((low < pixels) & (pixels < high)).any(axis=2)])
    totals = dict(zip(map(bytes, found.values), found.counts, strict=True))
    blends = between.counts * 2 > [totals[bytes(colour)] for colour in between.values]
    return bool(blends.sum() * 2 >= len(found.values) - 1)


def _background(pixels: Array) -> Array:
    """The colour all around the border, as on white paper; otherwise the darkest."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    usual = np.median(border, axis=0).astype(np.float32)
    alike = np.abs(border - usual).max(axis=1) <= COLOUR.flat * np.ptp(pixels)
    if alike.mean() > 0.98 or (alike.mean() > 0.5 and pixels.max(axis=2).min() > 0):
        return usual
    colours = _Colours(pixels).values
    return colours[colours.sum(axis=1).argmin()]


def _local_range(pixels: Array, side: int) -> tuple[Array, Array]:
    square = np.ones((side, side), np.uint8)
    low, high = cv2.erode(pixels, square), cv2.dilate(pixels, square)
    return low.reshape(pixels.shape), high.reshape(pixels.shape)


class _Colours:
    """The distinct colours along the last axis. Masks are long runs, so only runs are sorted."""

    def __init__(self, pixels: Array) -> None:
        self._shape = pixels.shape[:-1]
        flat = pixels.reshape(-1, pixels.shape[-1])
        begins = np.zeros(len(flat), bool)
        begins[:1] = True
        for channel in flat.T:
            begins[1:] |= channel[1:] != channel[:-1]
        starts = np.flatnonzero(begins)
        self._lengths = np.diff(starts, append=len(flat))
        # One number a colour, since NumPy sorts rows a hundred times slower.
        codes = flat[starts] @ 256.0 ** np.arange(flat.shape[1])[::-1]
        _, firsts, self._of_run = np.unique(codes, return_index=True, return_inverse=True)
        self.values: Array = flat[starts[firsts]].astype(np.float32)
        self.counts: Array = np.bincount(self._of_run, self._lengths)

    def paint(self, per_colour: Array) -> Array:
        """The image with each colour replaced."""
        return np.repeat(per_colour[self._of_run], self._lengths).reshape(self._shape)
