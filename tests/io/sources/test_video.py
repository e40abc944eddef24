import shutil
import struct

import numpy as np
import pytest

from contourflow.errors import InputError
from contourflow.io.sources import open_source
from contourflow.io.sources.decoder import Decoder
from contourflow.io.sources.fingerprint import is_same_picture
from tests.support.media import (
    HEIGHT,
    WIDTH,
    clip,
    difference,
    ffmpeg,
    frame_times,
    number_of,
    numbered,
    probe,
    read,
)

FORMS = {
    "plain.mp4": "",
    "ten-bit.mkv": "-pix_fmt yuv420p10le",
    "late.ts": "-output_ts_offset 3600 -fps_mode passthrough",
    "variable.mkv": "-vf setpts=PTS+floor(N/4)*0.3/TB -fps_mode vfr",
    "no-duration.webm": "-c:v libvpx-vp9 -deadline realtime -live 1",
    "webcam.avi": "-c:v mjpeg -pix_fmt yuvj422p -q:v 2",
    "reordered.avi": "-c:v libx264 -x264-params b-adapt=0",
    "divx.avi": "-c:v mpeg4 -bf 2 -q:v 2",
    "wide-gamut.mp4": "-vf scale=out_color_matrix=bt709 -colorspace bt709",
    "dvd.mpg": "-c:v mpeg2video -bf 2 -q:v 2",
}
LONG = {
    "closed.mp4": "-g 10",
    "open.mkv": "-g 10 -x264-params open-gop=1:b-adapt=0",
    "refresh.mp4": "-g 10 -x264-params intra-refresh=1",
    "open.ts": "-g 10 -x264-params open-gop=1:b-adapt=0",
    "hevc.mp4": "-c:v libx265 -preset ultrafast -x265-params keyint=10:log-level=none",
    "divx.avi": "-c:v mpeg4 -bf 2 -g 10 -q:v 3",
}


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return clip(tmp_path_factory.mktemp("video") / "plain.mp4", 100, "-g 10 -movflags faststart")


@pytest.mark.parametrize("name", FORMS)
def test_frames_and_times_are_those_of_ffprobe(tmp_path, name):
    path = clip(tmp_path / name, 12, FORMS[name])

    frames, warnings = read(path)

    assert [(f.index, number_of(f.image)) for f in frames] == [(n, n) for n in range(12)]
    times, wanted = np.array([frame.time for frame in frames]), np.array(frame_times(path))
    assert times[~np.isnan(wanted)] == pytest.approx(wanted[~np.isnan(wanted)], abs=1e-5)
    assert (np.diff(times) > 0).all()
    assert difference(frames[-1].image[70:, :40], numbered(11)[70:, :40]) < 4
    assert frames[0].image.flags.c_contiguous and not warnings


@pytest.mark.parametrize("name", ["no-duration.webm", "camera.h264"])
def test_the_frames_of_a_file_that_states_no_length_are_counted(tmp_path, name):
    path = clip(tmp_path / name, 12, FORMS.get(name, ""))

    assert open_source(str(path)).frame_count == 12


@pytest.mark.parametrize(
    ("size", "matrix", "tag"),
    [("1280:720", "bt709", "unknown"), ("720:576", "bt601", "unknown"), ("1280:720", "bt601", 6)],
)
def test_untagged_colours_go_by_the_size(tmp_path, size, matrix, tag):
    options = f"-vf scale={size}:out_color_matrix={matrix},setparams=colorspace={tag} -qp 0"

    (frame,), _ = read(clip(tmp_path / "clip.mp4", 1, options))

    assert frame.image[-20, 20].tolist() == pytest.approx(numbered(0)[-1, 0], abs=3)


def test_a_frame_that_was_decoded_as_bt601_is_still_recognised(tmp_path):
    path = clip(tmp_path / "untagged.mp4", 2, "-vf scale=1280:720")
    raw = ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "bgr24", "-")
    earlier = np.frombuffer(raw, np.uint8).reshape(720, 1280, 3)

    frames, _ = read(path)

    assert [is_same_picture(frame.image, earlier) for frame in frames] == [True, False]


@pytest.mark.parametrize("transfer", ["arib-std-b67", "smpte2084", "bt709"])
def test_hdr_and_wide_gamut_video_is_converted(tmp_path, transfer):
    wide = f"zscale=tin=bt709:pin=bt709:t={transfer}:p=bt2020:m=2020_ncl:r=limited:npl=203"
    tags = f"-color_trc {transfer} -color_primaries bt2020 -colorspace bt2020nc"
    options = f"-vf format=gbrp,{wide} -pix_fmt yuv420p10le {tags} -c:v ffv1"

    (frame,), _ = read(clip(tmp_path / "phone.mkv", 1, options))

    assert difference(frame.image[36:60], numbered(0)[36:60]) < 2.5
    assert difference(frame.image[70:, :40], numbered(0)[70:, :40]) < 5


def test_a_bare_stream_is_timed_by_its_rate(tmp_path):
    frames, _ = read(clip(tmp_path / "camera.h264"))
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 25)


@pytest.mark.parametrize(
    ("a", "b", "c", "d", "shown"),
    [
        (0, 1, -1, 0, lambda image: np.rot90(image, -1)),
        (0, -1, 1, 0, np.rot90),
        (-1, 0, 0, -1, lambda image: np.rot90(image, 2)),
        (-1, 0, 0, 1, np.fliplr),
        (1, 0, 0, -1, np.flipud),
        (0, 1, 1, 0, lambda image: image.swapaxes(0, 1)),
    ],
)
def test_rotated_and_mirrored_video_looks_as_in_a_player(tmp_path, plain, a, b, c, d, shown):
    content = bytearray(plain.read_bytes())
    matrix = content.index(b"tkhd") + 44
    cells = a << 16, b << 16, 0, c << 16, d << 16, 0, 0, 0, 1 << 30
    content[matrix : matrix + 36] = struct.pack(">9i", *cells)
    (path := tmp_path / "phone.mov").write_bytes(content)
    played = ffmpeg("-i", path, "-frames:v", 1, "-f", "rawvideo", "-pix_fmt", "bgr24", "-")

    frames, _ = read(path, every=99)

    assert difference(frames[0].image.ravel(), np.frombuffer(played, np.uint8)) < 2
    assert difference(frames[1].image, shown(numbered(99))) < 5
    assert open_source(str(path)).size == frames[0].size


def test_pixels_become_square_and_odd_sizes_stay(tmp_path):
    narrow = clip(tmp_path / "narrow.mp4", 2, "-vf scale=80:96,setsar=2")
    odd = clip(tmp_path / "odd.webm", 2, "-vf scale=161:97,setsar=1 -deadline realtime")

    assert [(f.size, number_of(f.image)) for f in read(narrow)[0]][1] == ((WIDTH, HEIGHT), 1)
    assert read(odd)[0][1].size == (161, 97)


@pytest.mark.parametrize(
    ("aspect", "width"), [("1281/1280", 1920), ("1279/1280", 1920), ("16/15", 2048)]
)
def test_an_aspect_left_by_rounding_counts_as_square(tmp_path, aspect, width):
    path = clip(tmp_path / "scaled.mp4", 1, f"-vf scale=1920:16,setsar={aspect}:max=2000")

    assert read(path)[0][0].size == (width, 16)


def test_a_size_that_changes_is_kept(tmp_path):
    small = clip(tmp_path / "a.h264", 5)
    large = clip(tmp_path / "b.h264", 5, "-vf scale=320:192")
    (path := tmp_path / "both.h264").write_bytes(small.read_bytes() + large.read_bytes())

    frames, _ = read(path)

    assert [frame.size for frame in frames] == [(160, 96)] * 5 + [(320, 192)] * 5
    assert open_source(str(path), start=6).size == (320, 192)


def test_joined_recordings_keep_their_own_times_and_lose_no_frame(tmp_path):
    part = clip(tmp_path / "part.ts", 6).read_bytes()
    (path := tmp_path / "joined.ts").write_bytes(part * 2)

    frames, _ = read(path)

    assert [(f.index, number_of(f.image)) for f in frames] == [(n, n % 6) for n in range(12)]
    assert [frame.time for frame in frames] == pytest.approx(frame_times(tmp_path / "part.ts") * 2)


@pytest.mark.parametrize("name", LONG)
def test_start_every_and_resuming_land_on_exact_frames(tmp_path, name):
    path = clip(tmp_path / name, 60, LONG[name])
    whole, _ = read(path)

    for start, every, after in [(37, 4, None), (3, 7, 38), (40, 1, None), (0, 1, 48), (0, 1, 59)]:
        frames, warnings = read(path, after, start=start, every=every)

        wanted = [n for n in range(start, 60, every) if after is None or n > after]
        assert [frame.index for frame in frames] == wanted
        assert [number_of(frame.image) for frame in frames] == wanted
        for frame in frames:
            assert np.array_equal(frame.image, whole[frame.index].image)
            assert frame.time == whole[frame.index].time
        assert not warnings


@pytest.mark.parametrize("name", ["closed.mp4", "open.mkv", "open.ts", "hevc.mp4"])
def test_a_seek_decodes_one_group_and_gives_the_exact_frame(tmp_path, name, monkeypatch):
    path = clip(tmp_path / name, 45, f"-c:v libx264 {LONG[name]}")
    whole, sent = read(path)[0], []
    decode = Decoder.decode
    monkeypatch.setattr(Decoder, "decode", lambda *given: sent.append(1) or decode(*given))

    with open_source(str(path)) as source:
        assert source.longest_seek() == 10
        for index in range(44, 0, -1):
            sent.clear()
            frame = next(source.frames(index - 1))
            assert frame.index == index and np.array_equal(frame.image, whole[index].image)
            assert len(sent) <= index % 10 + 12


def test_a_trimmed_video_begins_where_its_edit_list_says(tmp_path, plain):
    ffmpeg("-ss", 0.56, "-i", plain, "-c", "copy", path := tmp_path / "trimmed.mp4")

    for start in (0, 50):
        frames, _ = read(path, start=start)
        assert [(f.index, number_of(f.image)) for f in frames] == [
            (n, n + 14) for n in range(start, 86)
        ]


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
@pytest.mark.parametrize("filler", ["zeros", "noise"])
def test_damage_is_reported_and_later_frames_keep_their_numbers(tmp_path, name, filler, capfd):
    options = (
        "-c:v mpeg4 -q:v 3" if name == "a.avi" else "-cluster_time_limit 200" * (name == "a.mkv")
    )
    path = clip(tmp_path / name, 100, f"-g 10 {options}")
    places = [int(each.get("pos", 0)) for each in probe(path, "packet=pos")["packets"]]
    content, length = bytearray(path.read_bytes()), places[46] - places[33]
    spoilt = bytes(length) if filler == "zeros" else np.random.default_rng(1).bytes(length)
    content[places[33] : places[46]] = spoilt
    path.write_bytes(content)

    frames, warnings = read(path)

    assert [(f.index, number_of(f.image)) for f in frames[-40:]] == [(n, n) for n in range(60, 100)]
    assert warnings and all(str(path) in text and "damaged" in text for text in warnings)
    assert [(f.index, number_of(f.image)) for f in read(path, 89)[0]] == [
        (n, n) for n in range(90, 100)
    ]
    assert not capfd.readouterr().err


@pytest.mark.parametrize("where", ["within a frame", "between frames"])
@pytest.mark.parametrize("name", ["cut.mp4", "cut.mkv"])
def test_a_file_that_was_cut_short_gives_what_it_has_and_says_so(tmp_path, plain, name, where):
    ffmpeg("-i", plain, "-c", "copy", "-movflags", "faststart", path := tmp_path / name)
    end = int(probe(path, "packet=pos")["packets"][50]["pos"]) + 20 * (where == "within a frame")
    path.write_bytes(path.read_bytes()[:end])

    frames, warnings = read(path)

    assert [number_of(frame.image) for frame in frames[:50]] == list(range(50))
    assert len(warnings) == 1 and "cut short" in warnings[0]


def test_thermal_video_is_scaled_once_for_the_whole_file(tmp_path):
    frames = np.full((10, HEIGHT, WIDTH), 7000, np.uint16)
    frames[:, 10:30, 10:30] = 7100
    frames[5:, 50:70, 50:70] = 7400
    frames[:, 0, 0] = 65535  # A hot pixel.
    raw = f"-f rawvideo -pix_fmt gray16le -s {WIDTH}x{HEIGHT} -i - -c:v ffv1 -g 1".split()
    ffmpeg(*raw, path := tmp_path / "thermal.mkv", data=frames.tobytes())

    found, _ = read(path)

    assert {int(frame.image[20, 20, 0]) for frame in found} == {64}
    assert (found[9].image[60, 60, 0], found[9].image[90, 90, 0]) == (255, 0)


def test_odd_names_and_metadata_are_no_obstacle(tmp_path, plain, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(plain, name := "café 10:30 [1] 100%d.MP4")
    titled = clip(tmp_path / "titled.mkv", 2, "-metadata title=cafX")
    titled.write_bytes(titled.read_bytes().replace(b"cafX", b"caf\xe9"))

    assert len(read(name)[0]) == 100
    assert len(read(titled)[0]) == 2


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("missing.mp4", None, "No such file"),
        ("empty.mp4", lambda _: b"", "empty"),
        ("page.mp4", lambda _: b"<html>Sign in</html>", "web page"),
        ("notes.txt", lambda _: b"Some notes\n" * 100, "not video"),
        ("noise.avi", lambda _: b"\1\2\3" * 999, "not a video"),
        ("head.mp4", lambda plain: plain[:32], "no index"),
        ("blank.mp4", lambda plain: plain[: plain.index(b"mdat") + 4] + bytes(9999), "no frame"),
        (
            "song.m4a",
            lambda _: ffmpeg("-f", "lavfi", "-i", "sine=d=0.1", "-f", "wav", "-"),
            "only sound",
        ),
    ],
)
def test_a_bad_file_gets_one_line_with_its_name_and_the_cause(
    tmp_path, plain, name, content, cause, capfd
):
    if content:
        (tmp_path / name).write_bytes(content(plain.read_bytes()))

    with pytest.raises(InputError, match=f"^[^\n]*{name}: [^\n]*{cause}[^\n]*$"):
        open_source(str(tmp_path / name))
    assert not capfd.readouterr().err


def test_a_start_past_the_end_names_the_last_frame(plain):
    with pytest.raises(InputError, match="cannot start at frame 100; the last is 99"):
        open_source(str(plain), start=100)


def test_a_huge_frame_is_refused_from_its_header(tmp_path):
    path = clip(
        tmp_path / "huge.avi", 1, "-vf scale=8200:8200:flags=neighbor -c:v mjpeg -pix_fmt yuvj420p"
    )

    with pytest.raises(InputError, match="8200x8200 is past the limit"):
        open_source(str(path))
