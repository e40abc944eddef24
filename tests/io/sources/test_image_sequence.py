import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from PIL import ExifTags, Image

from contourflow.errors import InputError
from contourflow.io.sources import open_source
from tests.support.media import HEIGHT, WIDTH, difference, number_of, numbered, read


def picture(number):
    return Image.fromarray(numbered(number)[..., ::-1])


def numbers(frames):
    return [number_of(frame.image) for frame in frames]


def test_a_folder_is_read_in_natural_order_past_gaps_and_strays(tmp_path):
    for number, name in enumerate(["shot2.png", "Shot9.PNG", "shot10.bmp", "shot100.png"]):
        picture(number).save(tmp_path / name)
    for stray in ("Thumbs.db", "._shot2.png", "notes.txt"):
        (tmp_path / stray).write_bytes(b"\0\5")
    picture(99).save(tmp_path / "mask.png")

    frames, warnings = read(tmp_path)

    assert numbers(frames) == [frame.index for frame in frames] == [0, 1, 2, 3]
    assert np.array_equal(frames[0].image, numbered(0))
    assert len(warnings) == 1 and "mask.png" in warnings[0]
    assert numbers(read(tmp_path, start=1, every=2)[0]) == [1, 3]
    assert numbers(read(tmp_path, 1, every=2)[0]) == [2]


def test_frames_and_masks_in_one_folder_are_not_interleaved(tmp_path):
    for number in range(3):
        picture(number).save(tmp_path / f"{number}.jpg")
    picture(99).save(tmp_path / "0.png")
    assert numbers(read(tmp_path)[0]) == [0, 1, 2]

    for number in range(3):
        picture(99).save(tmp_path / f"{number}.png")
    with pytest.raises(InputError, match=r"two sequences \(0.jpg and 0.png\)"):
        read(tmp_path)


@pytest.mark.parametrize("suffix", [".JPG", ".png", ".tif"])
def test_exif_turns_pictures_upright(tmp_path, suffix):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    picture(5).rotate(90, expand=True).save(tmp_path / f"a{suffix}", exif=exif)

    assert difference(read(tmp_path)[0][0].image, numbered(5)) < 5


def test_a_time_lapse_is_timed_by_the_camera(tmp_path):
    for number, (stamp, fraction) in enumerate(
        [("23:59:50", "0"), ("23:59:55", "25"), ("23:59:59", "5")]
    ):
        exif = Image.Exif()
        exif[ExifTags.IFD.Exif] = {
            ExifTags.Base.DateTimeOriginal: f"2024:05:01 {stamp}",
            ExifTags.Base.SubsecTimeOriginal: fraction,
        }
        picture(number).save(tmp_path / f"IMG_{number}.JPG", exif=exif)

    assert [frame.time for frame in read(tmp_path)[0]] == [0, 5.25, 9.5]


def test_a_damaged_picture_is_reported_and_passed(tmp_path):
    for number in range(4):
        picture(number).save(tmp_path / f"{number}.jpg")
    (tmp_path / "2.jpg").write_bytes((tmp_path / "2.jpg").read_bytes()[:900])

    frames, warnings = read(tmp_path)

    assert numbers(frames) == [frame.index for frame in frames] == [0, 1, 3]
    assert len(warnings) == 1 and "2.jpg" in warnings[0]
    with pytest.raises(InputError, match=r"2\.jpg: the image is damaged"):
        read(tmp_path, start=2)


def deep_frames(dtype, channels=()):
    """A still patch a quarter of the way up the range, and a bright one that comes later."""
    frames = np.full((4, HEIGHT, WIDTH, *channels), 1000, dtype)
    frames[:, 10:30, 10:30] = 1100
    frames[2:, 50:70, 50:70] = 1400
    return frames


def assert_scaled_once(frames):
    assert [frame.image[20, 20].tolist() for frame in frames] == [[64] * 3] * 4
    assert [frame.image[60, 60, 0] for frame in frames] == [0, 0, 255, 255]


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("channels", [(), (3,)])
def test_deep_pictures_are_scaled_once_for_the_folder(tmp_path, suffix, channels):
    for number, frame in enumerate(deep_frames(np.uint16, channels)):
        cv2.imwrite(str(tmp_path / f"{number}{suffix}"), frame)
    assert_scaled_once(read(tmp_path)[0])


@pytest.mark.parametrize(
    ("dtype", "channels", "options"),
    [
        (np.uint16, (), {"imagej": True, "byteorder": ">"}),
        (np.int16, (), {"compression": "zlib", "photometric": "minisblack"}),
        (np.float32, (), {"bigtiff": True, "photometric": "minisblack"}),
        (np.float64, (), {"photometric": "minisblack"}),
        (np.uint16, (3,), {}),
        (np.uint16, (), {"imagej": True, "truncate": True}),
    ],
)
def test_deep_stacks_are_scaled_once(tmp_path, dtype, channels, options):
    tifffile.imwrite(path := tmp_path / "cells.TIF", deep_frames(dtype, channels), **options)
    frames, warnings = read(path)
    assert_scaled_once(frames)
    assert not warnings


def test_a_compressed_colour_stack_is_read_from_any_page(tmp_path):
    first, *rest = map(picture, range(6))
    first.save(
        path := tmp_path / "a.tiff", save_all=True, append_images=rest, compression="tiff_lzw"
    )

    assert numbers(read(path, start=2, every=3)[0]) == [2, 5]
    assert np.array_equal(read(path)[0][4].image, numbered(4))


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "TZCYX", "finterval": 2.5}},
        {
            "ome": True,
            "metadata": {"axes": "TZCYX", "TimeIncrement": 2500, "TimeIncrementUnit": "ms"},
        },
    ],
)
def test_a_hyperstack_gives_one_frame_per_time_point(tmp_path, options):
    stack = np.zeros((3, 5, 2, 32, 32), np.uint8)
    for time in range(3):
        stack[time, time] = np.reshape([10 + time, 200], (2, 1, 1))
    tifffile.imwrite(path := tmp_path / "cells.tif", stack, **options)

    frames, _ = read(path)

    assert [frame.image[0, 0].tolist() for frame in frames] == [[0, 200, 10 + n] for n in range(3)]
    assert [frame.time for frame in frames] == [0, 2.5, 5]


def test_a_stack_that_was_cut_short_says_so(tmp_path):
    first, *rest = map(picture, range(6))
    first.save(path := tmp_path / "a.tif", save_all=True, append_images=rest)
    assert read(path)[1] == []
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])

    frames, warnings = read(path)

    assert numbers(frames) == [0, 1, 2]
    assert warnings == [f"{path}: damaged or cut short after page 3"]


def test_bad_folders_and_stacks_name_the_cause(tmp_path):
    (tmp_path / "DCIM").mkdir()
    with pytest.raises(InputError, match=r"holds no images.*DCIM"):
        open_source(str(tmp_path))
    (tmp_path / "a.tif").write_text("not a picture")
    with pytest.raises(InputError, match=r"a\.tif: .*not a TIFF"):
        open_source(str(tmp_path / "a.tif"))


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_picture_is_refused_from_its_header(tmp_path, side):
    picture(0).save(path := tmp_path / "huge.png")
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">2I", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)

    with pytest.raises(InputError, match=r"huge\.png: .*past the limit"):
        open_source(str(tmp_path))
