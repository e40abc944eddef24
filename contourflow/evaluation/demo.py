"""Renders the demo's scene, and scores a run on it."""

from pathlib import Path

import cv2

from contourflow.evaluation.metrics import mean_scores, score_frames
from contourflow.io.output.reader import ResultFolder
from contourflow.synthetic import demo_scene

JPEG_QUALITY = 95


def write_demo(seed: int, folder: Path) -> tuple[Path, Path]:
    """Write the scene's frames and ground-truth masks, and give the folders of both."""
    frames, truth = folder / "frames", folder / "truth"
    for each in (frames, truth):
        each.mkdir(parents=True, exist_ok=True)
    for index, rendered in enumerate(demo_scene(seed)):
        jpeg = cv2.imencode(".jpg", rendered.image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1]
        (frames / f"{index:05}.jpg").write_bytes(jpeg.tobytes())
        (truth / f"{index:05}.png").write_bytes(
            cv2.imencode(".png", rendered.labels * 255)[1].tobytes()
        )
    return frames, truth


def describe_demo(truth: Path, result: Path) -> str:
    scores = mean_scores(score_frames(truth, result))
    aided: dict[str, list[int]] = {"search": [], "prior": []}
    for record in ResultFolder(result).records():
        for aid in {aid for each in record.objects for aid in each.aided_by}:
            aided[aid].append(record.frame)
    return (
        f"PSO moved the outline on frames: {_spans(aided['search'])}\n"
        f"The shape prior acted on frames: {_spans(aided['prior'])}\n"
        f"J {scores.J:.3f}  F {scores.F:.3f}  against the ground truth"
    )


def _spans(frames: list[int]) -> str:
    firsts = [frame for frame in frames if frame - 1 not in frames]
    lasts = [frame for frame in frames if frame + 1 not in frames]
    spans = (f"{a}" if a == b else f"{a}-{b}" for a, b in zip(firsts, lasts, strict=True))
    return ", ".join(spans) or "none"
