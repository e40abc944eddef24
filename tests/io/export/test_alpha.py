"""Soft edges against a known alpha, and the video as FFmpeg's programs read it."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from contourflow.cli.export import export
from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.export.cutout import cut_out
from contourflow.io.output.layout import OutputSpec
from contourflow.io.output.writer import ResultWriter
from contourflow.results import render
from tests.support.media import ffmpeg, frame_times, probe
from tests.support.results import call, track

SIZE = WIDTH, HEIGHT = 161, 97
Y, X = np.mgrid[:HEIGHT, :WIDTH] + 0.5
FRONT, BACK = np.array([40, 60, 220]), np.array([60, 190, 50])


def scene(x):
    """A blurred disc with a wavy edge, its true alpha, and a mask that is 2 px off and smooth."""
    radius = 30 + 1.2 * np.sin(9 * np.arctan2(Y - 48, X - x))
    alpha = np.clip(0.5 + (radius - np.hypot(X - x, Y - 48)) / 3, 0, 1)
    image = alpha[..., None] * FRONT + (1 - alpha[..., None]) * BACK
    image += np.random.default_rng(x).normal(0, 1.5, image.shape)
    return image.round().astype(np.uint8), alpha, np.hypot(X - x - 2, Y - 48) < 30


def patch(mask):
    x, y, width, height = box = cv2.boundingRect(mask.view(np.uint8))
    return box, mask[y : y + height, x : x + width]


def test_the_edge_moves_to_the_real_one_and_loses_the_backgrounds_colour():
    image, alpha, mask = scene(60)

    pixels = cut_out(image, [patch(mask)], soft=True)

    assert np.abs(pixels[..., 3] / 255 - alpha).sum() < 0.15 * np.abs(mask - alpha).sum()
    mixed = (alpha > 0.3) & (alpha < 0.7)
    assert np.abs(pixels[mixed][:, :3] - FRONT).mean() < 0.2 * np.abs(image[mixed] - FRONT).mean()


def test_compression_leaves_no_rim_of_a_green_screen():
    inside = np.hypot(X - 60, Y - 48) < 30
    image = np.where(inside[..., None], (150, 150, 150), (30, 220, 30)).astype(np.uint8)
    image = cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 1)

    pixels = cut_out(image, [patch(inside)], soft=True)

    rim = (pixels[..., 3] > 200) & (np.hypot(X - 60, Y - 48) > 27)
    before, after = (
        np.percentile(each[rim][:, :3] @ (-0.5, 1, -0.5), 95) for each in (image, pixels)
    )
    assert rim.sum() > 300 and after < 8 < 40 < before


def test_objects_that_touch_have_no_seam():
    image, alpha, mask = scene(60)

    pixels = cut_out(image, [patch(mask & (X < 60)), patch(mask & (X > 60))], soft=True)

    assert pixels[alpha == 1, 3].min() > 240 and not pixels[X > 100].any()


@pytest.mark.parametrize("mask", [X > 0, X < 40, abs(X - 50) < 1, np.hypot(X - 9, Y - 9) < 2])
def test_without_contrast_the_mask_stays(mask):
    pixels = cut_out(np.full((HEIGHT, WIDTH, 3), 90, np.uint8), [patch(mask)], soft=True)

    assert pixels[..., 3].sum() / 255 == pytest.approx(mask.sum(), rel=0.35)


def record_run(folder, times):
    (source := folder / "frames").mkdir()
    for index in range(6):
        cv2.imwrite(str(source / f"{index}.png"), scene(50 + 9 * index)[0])
    spec = OutputSpec(folder=folder / "run", overlay=False)
    with ResultWriter(spec, str(source), fps=30000 / 1001) as writer:
        for index, time in times.items():
            image, _, mask = scene(50 + 9 * index)
            made = render(Frame(index, time, image), [track(1, mask)], SIZE, whole=False)
            (record := made.record())["objects"][0]["label"] = "ball"
            writer.write(made, record)
    return spec.folder


def test_the_video_is_prores_4444_with_a_frame_for_each_of_the_source(tmp_path):
    run = record_run(tmp_path, {index: index / 29.97 for index in (1, 3, 5)})

    path = call(export, run, "--format", "alpha").strip()

    about = probe(path, "stream:format_tags")
    wanted = {"codec_tag_string": "ap4h", "avg_frame_rate": "30000/1001", "color_space": "bt709"}
    assert wanted.items() <= about["streams"][0].items()
    assert json.loads(about["format"]["tags"]["comment"]) == {"1": "ball"}
    raw = ffmpeg("-i", path, "-f", "rawvideo", "-pix_fmt", "bgra", "-")
    frames = np.frombuffer(raw, np.uint8).reshape(-1, HEIGHT, WIDTH, 4)
    for pixels, index in zip(frames, (1, 1, 3, 3, 5), strict=True):
        x = 50 + 9 * index
        assert np.abs(pixels[..., 3] / 255 - scene(x)[1]).sum() < 40
        assert pixels[40:56, x - 8 : x + 8, :3].mean(axis=(0, 1)) == pytest.approx(FRONT, abs=2)
        assert (pixels[48, x, 3], pixels[0, 0, 3]) == (255, 0)


def test_a_source_of_varying_rate_keeps_its_times(tmp_path):
    run = record_run(tmp_path, {0: 7, 1: 7.1, 2: 7.5})

    path = call(export, run, "--format", "alpha").strip()

    assert frame_times(path) == pytest.approx([0, 0.1, 0.5], abs=1e-4)


def test_soft_crops_hold_the_whole_edge(tmp_path):
    run = record_run(tmp_path, {0: 0})

    folder = Path(call(export, run, "--format", "cutout", "--crop", "--soft").strip())

    alpha = np.asarray(Image.open(folder / "00000-1.png"))[..., 3]
    assert alpha.sum() / 255 == pytest.approx(scene(50)[1].sum(), rel=0.005)


def test_a_failed_export_leaves_no_file(tmp_path):
    run = record_run(tmp_path, {0: 0, 5: 0.167})
    (tmp_path / "frames/5.png").unlink()

    with pytest.raises(InputError, match="has no frame 5"):
        call(export, run, "--format", "alpha")
    assert not list((run / "export").iterdir())


@pytest.mark.parametrize("form", ["alpha", "cutout"])
def test_another_source_of_the_same_size_is_refused(tmp_path, form):
    run = record_run(tmp_path, {1: 0, 2: 0.033})
    moved = (tmp_path / "frames").rename(tmp_path / "moved")
    call(export, run, "--format", form, "--source", moved)
    cv2.imwrite(str(moved / "1.png"), scene(90)[0])

    with pytest.raises(InputError, match="is not the source that was tracked"):
        call(export, run, "--format", form, "--source", moved)


def test_a_large_object_keeps_an_edge_as_sharp_as_the_sources():
    distance = np.hypot(*(np.mgrid[:1000, :1100] - 499.5))
    alpha = np.clip(0.5 + 450 - distance, 0, 1)
    image = alpha[..., None] * FRONT + (1 - alpha[..., None]) * BACK
    image += np.random.default_rng(0).normal(0, 1.5, image.shape)

    pixels = cut_out(image.round().astype(np.uint8), [patch(distance < 444)], soft=True)

    assert np.abs(pixels[..., 3] / 255 - alpha).sum() / (2 * np.pi * 450) < 0.2
