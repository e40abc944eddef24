"""What a user would put together from OpenCV, scikit-image or Transformers instead of contourflow.

A peer is made from the first frame and its mask, and then called with each later frame.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from skimage.segmentation import morphological_chan_vese

from contourflow.algorithms.arrays import Image, Mask
from contourflow.models.detection.onnx_file import read_header
from contourflow.models.sam.network import SAM
from contourflow.models.session import Session

Follow = Callable[[Image], Mask]
Polish = Callable[[Image, Mask], Mask]
GRABCUT_SIDE_PX = 160
GRABCUT_BAND_PX = 6
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def _near(mask: Mask, margin_px: int) -> tuple[slice, slice]:
    spans = [np.flatnonzero(mask.any(axis=axis)) for axis in (1, 0)]
    rows, columns = (slice(max(s[0] - margin_px, 0), s[-1] + 1 + margin_px) for s in spans)
    return rows, columns


def by_grabcut(image: Image, mask: Mask) -> Mask:
    """One round of GrabCut in a band around the outline, at a bounded size."""
    region = _near(mask, 40)
    crop = image[region]
    shrink = min(GRABCUT_SIDE_PX / np.sqrt(crop.shape[0] * crop.shape[1]), 1)
    small = cv2.resize(crop, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)
    inside = cv2.resize(mask[region].astype(np.uint8), small.shape[1::-1], None, 0, 0, 0)
    if not 10 <= inside.sum() <= inside.size - 10:
        return mask
    gap = sum(cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (inside, 1 - inside))
    # GrabCut's labels: 0 and 1 are sure, 2 and 3 are the same but probable.
    trimap = inside + np.uint8(2) * (gap <= GRABCUT_BAND_PX)
    cv2.grabCut(small, trimap, None, None, None, 1, cv2.GC_INIT_WITH_MASK)
    polished = np.zeros_like(mask)
    polished[region] = cv2.resize(np.float32(trimap % 2), crop.shape[1::-1]) > 0.5
    return polished


def by_snake(image: Image, mask: Mask) -> Mask:
    region, polished = _near(mask, 20), np.zeros_like(mask)
    grey = cv2.cvtColor(image[region], cv2.COLOR_BGR2GRAY)
    polished[region] = morphological_chan_vese(grey, 5, mask[region])
    return polished


class FlowPeer:
    """The mask, carried along DIS optical flow."""

    def __init__(self, image: Image, mask: Mask, polish: Polish | None = None) -> None:
        self._matcher = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        self._grey, self._share = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), np.float32(mask)
        self._pixels = cv2.merge(list(np.indices(mask.shape, np.float32)[::-1]))
        self._polish = polish

    def __call__(self, image: Image) -> Mask:
        earlier, self._grey = self._grey, cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        origins = self._pixels + self._matcher.calc(self._grey, earlier, None)
        self._share = cv2.remap(self._share, origins, None, cv2.INTER_LINEAR)
        mask = self._share > 0.5
        if self._polish and mask.any():
            mask = self._polish(image, mask)
            self._share = np.float32(mask)
        return mask


class BoxPeer:
    """The first mask, stretched over the box that CSRT follows."""

    def __init__(self, image: Image, mask: Mask, polish: Polish | None = None) -> None:
        self._stencil = mask[_near(mask, 0)].astype(np.uint8)
        self._tracker = cv2.TrackerCSRT.create()
        self._tracker.init(image, cv2.boundingRect(mask.astype(np.uint8)))
        self._polish = polish

    def __call__(self, image: Image) -> Mask:
        found, (x, y, width, height) = self._tracker.update(image)
        if not found:
            return np.zeros(image.shape[:2], bool)
        rows, columns = self._stencil.shape
        stretch = np.array([[width / columns, 0, x], [0, height / rows, y]])
        mask = cv2.warpAffine(self._stencil, stretch, image.shape[1::-1]) > 0
        return self._polish(image, mask) if self._polish and mask.any() else mask


class Sam2Peer:
    """SAM 2.1 tiny as Transformers runs it: on every whole frame, at 1024 px. It needs PyTorch."""

    def __init__(self, image: Image, mask: Mask) -> None:
        import torch
        from transformers import Sam2VideoInferenceSession, Sam2VideoModel

        torch.set_num_threads(1)
        self._torch = torch
        self._model = Sam2VideoModel.from_pretrained(
            SAM.repository, revision=SAM.revision, use_kernels=False
        )
        self._session = Sam2VideoInferenceSession(dtype=torch.float32)
        first = torch.tensor(self._resized(np.float32(mask)) > 0.5)[None, None].float()
        self._session.add_mask_inputs(self._session.obj_id_to_idx(1), 0, first)
        self._session.obj_with_new_inputs = [1]
        self(image)

    def __call__(self, image: Image) -> Mask:
        rgb = (self._resized(image)[..., ::-1] / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
        pixels = self._torch.tensor(np.float32(rgb)).permute(2, 0, 1)[None]
        with self._torch.inference_mode():
            logits = self._model(self._session, frame=pixels).pred_masks.squeeze().numpy()
        return cv2.resize(logits, image.shape[1::-1]) > 0

    def _resized(self, values: Image) -> Image:
        return cv2.resize(values, (self._model.image_size,) * 2)


class YoloSeg:
    """A `-seg` model's network alone, on one thread. It is timed, and not scored."""

    def __init__(self, model: Path) -> None:
        self._input, self._session = read_header(model).inputs[0], Session(model)

    def cpu_seconds(self, image: Image) -> float:
        rows, columns = self._input.shape[2:]
        planes = cv2.dnn.blobFromImage(image, 1 / 255, (columns or 640, rows or 384), swapRB=True)
        began = time.thread_time()
        self._session({self._input.name: planes})
        return time.thread_time() - began


PEERS: dict[str, Callable[[Image, Mask], Follow]] = {
    "flow": FlowPeer,
    "flow-grabcut": partial(FlowPeer, polish=by_grabcut),
    "snake": partial(FlowPeer, polish=by_snake),
    "csrt": BoxPeer,
    "csrt-grabcut": partial(BoxPeer, polish=by_grabcut),
    "sam2": Sam2Peer,
}
SLOW_PEERS = ("sam2",)  # They run only when named.
