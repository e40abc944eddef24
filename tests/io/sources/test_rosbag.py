"""Bags as sources, and the encodings of ROS images."""

from contextlib import contextmanager
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from contourflow.errors import InputError
from contourflow.io.ros_images import unpack_image
from contourflow.io.sources import open_source
from tests.support.discs import LEFT, box_around, picture
from tests.support.launch import refusal
from tests.support.processes import Running, records_in

FRAMES = [picture((120 + 4 * number, 110)) for number in range(6)]
TIMES = [1_700_000_000 + number / 8 for number in range(6)]


def fields(pixels, encoding, padding=5, is_bigendian=0):
    rows = np.ascontiguousarray(pixels).reshape(len(pixels), -1).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=255)
    sides = {"height": pixels.shape[0], "width": pixels.shape[1], "step": rows.shape[1]}
    return sides | {"encoding": encoding, "is_bigendian": is_bigendian, "data": rows.ravel()}


def unpacked(pixels, encoding, **more):
    return unpack_image(SimpleNamespace(**fields(pixels, encoding, **more)))


def raw(image):
    return fields(image[..., ::-1], "rgb8")


def png(image):
    return {"format": "bgr8; png compressed bgr8", "data": cv2.imencode(".png", image)[1].ravel()}


@contextmanager
def recording(path, storage="MCAP"):
    """Gives a function that writes a topic. The bag's own times lag the stamps by 7 s."""
    is_old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if is_old else Stores.ROS2_HUMBLE)
    plugin = rosbag2.StoragePlugin[storage]

    def write(topic, contents, stamped=True):
        kind = "sensor_msgs/msg/" + ("CompressedImage" if "format" in contents[0] else "Image")
        connection = writer.add_connection(topic, kind, typestore=store)
        for time, content in zip(TIMES, contents, strict=False):
            time_ns = int(time * 8) * 125_000_000
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(time_ns * stamped, 10**9))
            header = store.types["std_msgs/msg/Header"](*[0] * is_old, stamp, "camera")
            serialize = store.serialize_ros1 if is_old else store.serialize_cdr
            data = serialize(store.types[kind](header=header, **content), kind)
            writer.write(connection, time_ns + 7 * 10**9, data)

    with (
        rosbag1.Writer(path)
        if is_old
        else rosbag2.Writer(path, version=8, storage_plugin=plugin) as writer
    ):
        yield write


def read(source, after=None, **options):
    with open_source(str(source), **options) as opened:
        return list(opened.frames(after))


@pytest.mark.parametrize("pack", [raw, png])
@pytest.mark.parametrize(
    ("name", "storage", "inner"),
    [
        ("old.bag", "MCAP", ""),
        ("drive", "MCAP", ""),
        ("drive", "MCAP", "drive.mcap"),
        ("drive", "SQLITE3", ""),
        ("drive", "SQLITE3", "drive.db3"),
    ],
)
def test_every_kind_of_bag_gives_its_pixels_and_stamps(tmp_path, name, storage, inner, pack):
    with recording(tmp_path / name, storage) as write:
        write("/camera", [pack(image) for image in FRAMES])

    with open_source(str(tmp_path / name / inner)) as source:
        frames = list(source.frames())

    assert (source.size, source.frame_count, source.fps) == ((480, 270), 6, 8)
    assert [frame.time for frame in frames] == TIMES
    assert np.array_equal([frame.image for frame in frames], FRAMES)


@pytest.fixture
def bag(tmp_path):
    with recording(tmp_path / "take#1") as write:
        write("/left/image", [raw(image) for image in FRAMES])
        write("/unstamped", [png(FRAMES[0]), png(FRAMES[1])], stamped=False)
        write("/thermal", [fields(np.uint16(f[..., 2]) * 4 + 9000, "mono16") for f in FRAMES])
        write("/torn", [raw(FRAMES[0]), raw(FRAMES[1]) | {"step": 9000}, raw(FRAMES[2])])
    return tmp_path / "take#1"


def test_start_every_and_resuming_land_on_exact_frames(bag):
    frames = read(f"{bag}#/left/image", after=1, start=1, every=2)
    assert [frame.index for frame in frames] == [3, 5]
    assert np.array_equal([frame.image for frame in frames], FRAMES[3::2])


def test_a_topic_must_be_named_among_several(bag):
    with pytest.raises(InputError, match=r"/thermal.*take#1#/left/image"):
        read(bag)
    with pytest.raises(InputError, match="did you mean '/thermal'"):
        read(f"{bag}#/termal")


def test_frames_without_stamps_get_the_bags_times(bag):
    assert [frame.time for frame in read(f"{bag}#unstamped")] == [time + 7 for time in TIMES[:2]]


def test_deep_frames_span_the_bytes(bag):
    frames = read(f"{bag}#/thermal")
    assert [(frame.image.min(), frame.image.max()) for frame in frames] == [(0, 255)] * 6


def test_a_damaged_message_is_reported_and_passed(bag):
    warnings = []
    assert [frame.index for frame in read(f"{bag}#/torn", warn=warnings.append)] == [0, 2]
    assert len(warnings) == 1 and "frame 1" in warnings[0]


def test_damage_to_the_bag_itself_is_reported_and_passed(tmp_path):
    path, warnings = tmp_path / "drive.bag", []
    with recording(path) as write:
        write("/camera", [raw(image) for image in FRAMES])
    # The third message's record gets a type that does not exist.
    spoilt = path.read_bytes().replace(b"op=\x02", b"op=\x63", 3)
    path.write_bytes(spoilt.replace(b"op=\x63", b"op=\x02", 2))

    frames = read(path, warn=warnings.append)

    assert [frame.index for frame in frames] == [0, 1, 3, 4, 5]
    assert np.array_equal(frames[-1].image, FRAMES[5])
    assert len(warnings) == 1 and "frame 2" in warnings[0]


@pytest.mark.parametrize("name", ["cut.mcap", "cut.bag", "cut.db3"])
def test_a_broken_file_is_named(tmp_path, bag, name):
    (tmp_path / name).write_bytes(next(bag.glob("*.mcap")).read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{name}: the bag cannot be read"):
        read(tmp_path / name)


def test_a_bag_without_images_says_so(tmp_path):
    with recording(tmp_path / "empty"):
        pass
    with pytest.raises(InputError, match="holds no Image"):
        read(tmp_path / "empty")


def test_track_takes_a_bag_or_names_the_extra(tmp_path, bag):
    box, out = ",".join(map(str, box_around(LEFT))), tmp_path / "out"
    with Running(
        out, "track", f"{bag}#/left/image", "--box", box, "--out", out, "--in-process"
    ) as run:
        run.finish()

    assert [record["time"] for record in records_in(out)] == TIMES
    assert records_in(out)[-1]["objects"][0]["centroid"] == pytest.approx((140, 110), abs=1.5)
    assert 'pip install ".[bags]"' in refusal(tmp_path, bag, "--in-process", without="rosbags")


@pytest.mark.parametrize(
    ("encoding", "conversion"),
    [("rgb8", cv2.COLOR_BGR2RGB), ("rgba8", cv2.COLOR_BGR2RGBA), ("bgra8", cv2.COLOR_BGR2BGRA)],
)
def test_channels_come_out_as_bgr(encoding, conversion):
    assert np.array_equal(unpacked(cv2.cvtColor(FRAMES[0], conversion), encoding), FRAMES[0])


def test_big_endian_samples_are_turned():
    deep = np.arange(400, dtype=np.uint16).reshape(20, 20) * 150
    found = unpacked(deep.astype(">u2"), "16UC1", is_bigendian=1)
    assert found.dtype == np.uint16 and np.array_equal(found, deep)


@pytest.mark.parametrize(
    ("encoding", "conversion"),
    [("yuv422", cv2.COLOR_YUV2BGR_UYVY), ("yuv422_yuy2", cv2.COLOR_YUV2BGR_YUY2)],
)
def test_yuv_agrees_with_opencv(encoding, conversion):
    pairs = np.random.default_rng(0).integers(16, 236, (20, 24, 2), np.uint8)
    assert cv2.absdiff(unpacked(pairs, encoding), cv2.cvtColor(pairs, conversion)).max() <= 1


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_mosaic_of_one_colour_gives_that_colour(order):
    square = np.array([{"b": 10, "g": 120, "r": 240}[colour] for colour in order], np.uint8)
    found = unpacked(np.tile(square.reshape(2, 2), (11, 11))[:21, :19], f"bayer_{order}8")
    assert found.shape == (21, 19, 3) and (found == (10, 120, 240)).all()


def test_an_unknown_encoding_is_named():
    with pytest.raises(InputError, match="'32FC1'"):
        unpacked(np.zeros((20, 20), np.float32), "32FC1")


def deep_png(image):
    return png(image) | {"format": "rgb16; png compressed bgr16"}


@pytest.mark.parametrize("pack", [deep_png, lambda image: fields(image[..., ::-1], "rgb16")])
def test_twelve_bit_colour_keeps_its_colours_and_its_range(tmp_path, pack):
    image = np.zeros((32, 32, 3), np.uint8)
    image[16:] = (255, 100, 7)
    with recording(tmp_path / "deep") as write:
        write("/camera", [pack(image.astype(np.uint16) * 16)] * 2)

    assert np.array_equal([frame.image for frame in read(tmp_path / "deep")], [image] * 2)
