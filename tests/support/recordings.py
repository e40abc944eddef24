"""Video as cameras send it, and recordings made of it without a camera."""

import hashlib
from fractions import Fraction

import av
import cv2
import numpy as np

from contourflow.io.recording.camera_packets import CameraPackets
from contourflow.io.recording.segment_writer import SegmentWriter

# With B-frames, and for H.265 with open groups.
ENCODERS = {
    "h264": ("libx264", {"preset": "veryfast", "x264-params": "keyint=8:bframes=3:b-adapt=0"}),
    "hevc": (
        "libx265",
        {
            "preset": "ultrafast",
            "x265-params": "keyint=8:min-keyint=8:bframes=3:b-adapt=0:repeat-headers=1:log-level=0",
        },
    ),
}


def passing_disc(number, size):
    """A red disc on a textured ground. It is 3 px further on each of 40 frames, and starts over."""
    noise = np.random.default_rng(0).integers(60, 140, (12, 16, 3), dtype=np.uint8)
    image = cv2.resize(noise, size, interpolation=cv2.INTER_CUBIC)
    cv2.circle(image, (30 + 3 * (number % 40), size[1] // 2), 18, (30, 30, 230), -1)
    return image


def red_in(image):
    return (image[..., 2] > 180) & (image[..., 1] < 90)


def write_camera_video(path, codec, sizes, frames=24, fps=50):
    """So many frames at each of the sizes, as one stream."""
    name, options = ENCODERS[codec]
    with av.open(str(path), "w") as container:
        stream = container.add_mux_stream(codec, width=sizes[0][0], height=sizes[0][1])
        for part, size in enumerate(sizes):
            encoder = av.CodecContext.create(name, "w")
            (encoder.width, encoder.height), encoder.pix_fmt = size, "yuv420p"
            encoder.time_base, encoder.framerate, encoder.options = Fraction(1, fps), fps, options
            for number in [*range(part * frames, (part + 1) * frames), None]:
                picture = None
                if number is not None:
                    picture = av.VideoFrame.from_ndarray(passing_disc(number, size), "bgr24")
                    picture.pts = number
                for packet in encoder.encode(picture):
                    packet.stream, packet.duration = stream, 1
                    container.mux(packet)
    return path


def decoded(path):
    """Each frame's seconds, a digest of its pixels at its own size, and its BGR image."""
    with av.open(str(path)) as container:
        return [
            (each.time, hashlib.md5(each.to_ndarray()).hexdigest(), each.to_ndarray(format="bgr24"))
            for each in container.decode(video=0)
        ]


def record_clip(folder, video, start_time, skipped=()):
    """As a camera's, whose first frame had that time. Gives each decoded frame's time."""
    writer, times = SegmentWriter(folder), []
    with av.open(str(video)) as container:
        stream = container.streams.video[0]
        own, first = CameraPackets(stream, writer.add), None
        for number, packet in enumerate(container.demux(stream)):
            if packet.size:
                own.add(packet, number not in skipped)
            for picture in () if number in skipped else packet.decode():
                first = own.stamp_of(picture) if first is None else first
                times.append(start_time + own.stamp_of(picture) - first)
                own.note_frame(picture, len(times) - 1, times[-1])
        own.close()
    writer.close()
    return times
