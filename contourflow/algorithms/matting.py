"""Soft edges at an image's own resolution, from a mask that was tracked on a coarser grid.

The level set first moves within a narrow band, to where the local colours change. The closed-form
matting of Levin, Lischinski and Weiss (2008) then gives each pixel near it an opacity.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, cg

from contourflow.algorithms.arrays import Array, FloatMap, Image, Mask
from contourflow.algorithms.jit import jit
from contourflow.algorithms.levelset import evolve
from contourflow.algorithms.outline import signed_distance


@dataclass(frozen=True, slots=True, kw_only=True)
class MattingParams:
    band_fraction: float = 0.02  # How far the contour may move, of the side of the object's box.
    min_band_px: float = 3.0
    max_band_px: float = 7.0  # A wider one is solved scaled down, which is as exact and faster.
    sample_reach: float = 1.5  # In bands: how far away colours are compared.
    samples_per_side: int = 5
    colour_scale: float = 12.0  # Colours this far apart, in grey levels, are still alike.
    mask_weight: float = 2.0  # The log odds, at the band's edge, that the mask is right.
    soft_fraction: float = 0.5  # Of the band: how far from the contour a pixel may be translucent.
    min_soft_px: float = 3.0
    noise: float = 0.5  # In grey levels. Weaker contrasts leave the edge to the level set.
    contour_weight: float = 0.05  # Of the level set's own edge, against the colours.
    flat_weight: float = 10.0  # Is added where there is no contrast, or the edge would spread.
    solver_steps: int = 30
    haze: float = 0.04  # Alpha this near to 0 or 1 comes from texture, and is rounded to it.
    bleed_px: int = 4  # How far compression spreads the background's hue into an object.

    def band_px(self, width: int, height: int) -> float:
        return max(self.band_fraction * math.sqrt(width * height), self.min_band_px)

    def soft_px(self, band_px: float) -> float:
        return max(self.soft_fraction * band_px, self.min_soft_px)


PARAMS = MattingParams()


@jit
def _colour_log_odds(
    image: FloatMap, votes: FloatMap, pixels: Array, side: int, step: float, scale: float
) -> FloatMap:
    """Compares each pixel with a grid of others around it. `votes` are positive inside."""
    rows, columns = votes.shape
    odds = np.empty(len(pixels), np.float32)
    for n in range(len(pixels)):
        y, x = pixels[n, 0], pixels[n, 1]
        inside = outside = 1e-4
        inside_votes = outside_votes = 1e-2
        for down in range(-side, side + 1):
            v = min(max(y + round(down * step), 0), rows - 1)
            for across in range(-side, side + 1):
                u = min(max(x + round(across * step), 0), columns - 1)
                distance = 0.0
                for channel in range(3):
                    distance += (image[v, u, channel] - image[y, x, channel]) ** 2
                # Its long tail gives a mixed pixel to the nearer colour.
                likeness = 1 / (1 + distance / scale**2) ** 2
                vote = votes[v, u]
                inside += max(vote, 0) * likeness
                inside_votes += max(vote, 0)
                outside += max(-vote, 0) * likeness
                outside_votes += max(-vote, 0)
        odds[n] = np.log(inside * outside_votes / (outside * inside_votes))
    return odds


def fit_contour(image: FloatMap, phi: FloatMap, band_px: float, params: MattingParams) -> FloatMap:
    """Evolve the signed distance `phi` by up to `band_px`, to where the colours change."""
    depth = np.clip(-phi / np.float32(band_px), -1, 1)
    band = np.abs(depth) < 1
    step = params.sample_reach * band_px / params.samples_per_side
    # Pixels near the contour are the likeliest to be on its wrong side, so they count least.
    votes = depth * np.abs(depth)
    odds = _colour_log_odds(
        image, votes, np.argwhere(band), params.samples_per_side, step, params.colour_scale
    )
    force = depth.copy()
    force[band] = odds + params.mask_weight * depth[band]
    return evolve(phi, force, steps=math.ceil(2.5 * band_px))


def solve_alpha(image: FloatMap, start: FloatMap, unknown: Mask, params: MattingParams) -> FloatMap:
    """Alpha that is a linear function of colour in each 3×3 window, and stays near `start`.

    The matting Laplacian is used as `counts - fits.T @ fits`, where `fits` has four rows for each
    window. Unlike the Laplacian itself, that matrix can be written down without sorting or summing.
    """
    image = cv2.copyMakeBorder(image, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
    alpha, free = np.pad(start, 1, mode="edge"), np.pad(unknown, 1)
    centres = np.flatnonzero(np.pad(cv2.dilate(unknown.view(np.uint8), np.ones((3, 3))), 1))
    offsets = np.add.outer(np.arange(-1, 2) * alpha.shape[1], np.arange(-1, 2)).ravel()
    windows = centres[:, None] + offsets
    is_used = np.zeros(alpha.size, bool)
    is_used[windows] = True
    members = (np.cumsum(is_used, dtype=np.int32) - 1)[windows]

    colours = image.reshape(-1, 3)[windows].transpose(0, 2, 1)
    colours -= colours.mean(axis=2, keepdims=True)
    scatter = _scatter(colours, params)
    whitened = np.linalg.solve(np.linalg.cholesky(scatter), colours)
    values = np.concatenate([np.full((len(centres), 1, 9), 1 / 3, np.float32), whitened], axis=1)
    layout = (members.repeat(4, axis=0).ravel(), np.arange(0, values.size + 1, 9))
    fits = sparse.csr_array((values.ravel(), *layout))
    counts = np.bincount(members.ravel()).astype(np.float32)
    is_free = free.ravel()[is_used]
    weights = np.full(len(counts), params.contour_weight, np.float32)
    flatness = 27 * params.noise**2 / np.trace(scatter, axis1=1, axis2=2)
    weights[members[:, 4]] += params.flat_weight * flatness

    def laplacian(values: Array) -> Array:
        return is_free * (counts * values - fits.T @ (fits @ values))

    def system(change: Array) -> Array:
        return laplacian(change) + weights * change

    operator = LinearOperator((len(counts),) * 2, system, dtype=np.float32)
    change, _ = cg(operator, -laplacian(alpha.ravel()[is_used]), maxiter=params.solver_steps)
    alpha.ravel()[is_used] += change
    return _without_haze(alpha[1:-1, 1:-1], params)


def matte(image: Image, mask: Mask, band_px: float, params: MattingParams = PARAMS) -> FloatMap:
    """Each pixel's opacity, from 0 to 1. `mask` may be wrong by up to `band_px` along its edge."""
    if (step := math.ceil(band_px / params.max_band_px)) > 1:
        size = [math.ceil(side / step) for side in mask.shape[::-1]]
        small, coverage = (
            cv2.resize(each, size, interpolation=cv2.INTER_AREA)
            for each in (image, mask * np.uint8(255))
        )
        alpha = matte(small, coverage > 127, band_px / step, params)
        return _scaled_up(alpha, small.astype(np.float32), image, params)
    colours = image.astype(np.float32)
    phi = fit_contour(colours, signed_distance(mask), band_px, params)
    distance = signed_distance(phi < 0)
    # A thin part would fade if none of its pixels were known, so its middle stays opaque.
    is_middle = (distance < 0) & (distance <= cv2.erode(distance, np.ones((3, 3))))
    start = np.maximum(np.clip(0.5 - phi / 2, 0, 1), is_middle)
    unknown = (np.abs(distance) < params.soft_px(band_px)) & ~is_middle
    return solve_alpha(colours, start, unknown, params) if unknown.any() else start


def _scaled_up(alpha: FloatMap, small: FloatMap, image: Image, params: MattingParams) -> FloatMap:
    """The fast guided filter of He and Sun (2015), so that the edge is as sharp as in `image`.

    Each window's linear map from the colours of `small` to `alpha` is applied to those of `image`.
    """
    rows, columns = np.nonzero(cv2.morphologyEx(alpha, cv2.MORPH_GRADIENT, np.ones((3, 3))))

    def windows(planes: FloatMap) -> FloatMap:
        padded = np.pad(planes, ((1, 1), (1, 1), (0, 0)), mode="edge")
        chosen = sliding_window_view(padded, (3, 3), (0, 1))[rows, columns]
        return chosen.reshape(len(rows), planes.shape[2], 9)

    colours, values = windows(small), windows(alpha[..., None])
    means = colours.mean(axis=2)
    colours = colours - means[..., None]
    slopes = np.linalg.solve(_scatter(colours, params), colours @ values.transpose(0, 2, 1))[..., 0]
    maps = cv2.merge([np.zeros_like(small), alpha])
    maps[rows, columns] = np.c_[slopes, values.mean(axis=(1, 2)) - (slopes * means).sum(axis=1)]
    maps = cv2.resize(cv2.blur(maps, (3, 3)), image.shape[1::-1])
    return _without_haze(maps[..., 3] + np.einsum("yxc,yxc->yx", maps[..., :3], image), params)


def _scatter(colours: FloatMap, params: MattingParams) -> FloatMap:
    """Of windows of centred colours, as (window, channel, pixel)."""
    return colours @ colours.transpose(0, 2, 1) + 9 * params.noise**2 * np.eye(3, dtype="f4")


def _without_haze(alpha: FloatMap, params: MattingParams) -> FloatMap:
    return np.clip((alpha - params.haze) / (1 - 2 * params.haze), 0, 1)


def foreground_colours(image: Image, alpha: FloatMap, reach_px: float) -> Image:
    """`image` without the background's part in translucent pixels, which would show as a fringe.

    This is the blur fusion of Forte and Pitié (2021).
    """
    colours = front = back = image.astype(np.float32)
    opacity = cv2.merge([alpha] * 3)
    for radius in (math.ceil(2 * reach_px), 2):
        size = (2 * radius + 1,) * 2
        mean_opacity = cv2.blur(opacity, size)
        front = cv2.blur(front * opacity, size) / (mean_opacity + 1e-5)
        back = cv2.blur(back * (1 - opacity), size) / (1 - mean_opacity + 1e-5)
        front += opacity * (colours - opacity * front - (1 - opacity) * back)
    return np.rint(_without_bleed(front, colours, alpha).clip(0, 255)).astype(np.uint8)


def _without_bleed(front: FloatMap, image: FloatMap, alpha: FloatMap) -> FloatMap:
    """Video keeps hue at a lower resolution than brightness, so even opaque pixels are mixed.

    Near the edge, what a pixel's hue has moved from that of the inside towards that of the
    background is taken back.
    """
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * PARAMS.bleed_px + 1,) * 2)
    inside, outside = (
        cv2.erode(each.astype(np.float32), disc) for each in (alpha > 0.5, alpha < 0.5)
    )
    colours, window = cv2.cvtColor(front, cv2.COLOR_BGR2YCrCb), (4 * PARAMS.bleed_px + 1,) * 2
    hue = cv2.cvtColor(image, cv2.COLOR_BGR2YCrCb)[..., 1:]
    shares = [cv2.blur(each, window) for each in (inside, outside)]
    rim = (alpha > 0) & (inside == 0) & (np.minimum(*shares) > 1e-3)
    own, other = (
        cv2.blur(hue * each[..., None], window)[rim] / share[rim, None]
        for each, share in zip((inside, outside), shares, strict=True)
    )
    way = other - own
    # Where the two hues are alike, a pixel that differs is a detail of the object.
    mixed = ((colours[rim, 1:] - own) * way).sum(axis=1) / (
        (way**2).sum(axis=1) + PARAMS.colour_scale**2
    )
    colours[rim, 1:] -= mixed.clip(0, 1)[:, None] * way
    return np.where(rim[..., None], cv2.cvtColor(colours, cv2.COLOR_YCrCb2BGR), front)
