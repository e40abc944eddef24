"""A robot's side of the bridge, run by ROS's Python: ros_robot.py FOLDER ENCODING... -- BRIDGE...

It starts the bridge, shows it a disc in each encoding, and saves what comes back in FOLDER.
"""

import array
import json
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Point32, Polygon, PolygonStamped
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, Int32, String

from tests.support.discs import LEFT, RIGHT, box_around, picture

PERIOD_S = 0.08
PATIENCE_S = 240


def padded(encoding):
    image = picture()
    pixels = {
        "bgr8": image,
        "rgb8": image[..., ::-1],
        "mono8": image[..., 2],
        "mono16": image[..., 2].astype("<u2") * 7 + 20_000,
    }[encoding]
    rows = np.pad(pixels.copy().reshape(len(image), -1).view(np.uint8), ((0, 0), (0, 10)))
    height, width = image.shape[:2]
    data = array.array("B", rows.tobytes())
    return Image(height=height, width=width, encoding=encoding, step=rows.shape[1], data=data)


def box(centre, object_id=0):
    x, y, width, height = map(float, box_around(centre))
    corners = [Point32(x=a, y=b, z=float(object_id)) for a, b in ((x + width, y), (x, y + height))]
    return PolygonStamped(polygon=Polygon(points=corners))


def plain(header):
    return header.stamp.sec, header.stamp.nanosec, header.frame_id


class Robot:
    def __init__(self, kind, topic, bridge):
        self.node = node = rclpy.create_node("robot")
        self.bridge, self.sent, self.heard = bridge, [], {}
        self.camera = node.create_publisher(kind, topic, qos_profile_sensor_data)
        self.orders = {
            name: node.create_publisher(order, f"/contourflow/{name}", 10)
            for name, order in (
                ("start", PolygonStamped),
                ("correct", PolygonStamped),
                ("remove", Int32),
            )
        }
        for name, result in (("labels", Image), ("outlines", PolygonStamped), ("tracks", String)):
            self.heard[name] = []
            node.create_subscription(result, f"/contourflow/{name}", self.heard[name].append, 100)

    def publish(self, image):
        self.camera.publish(image)

    def film(self, image, until):
        deadline = time.monotonic() + PATIENCE_S
        while not until():
            assert time.monotonic() < deadline and self.bridge.poll() is None
            seconds, nanoseconds = divmod(
                1_700_000_000_123_456_789 + len(self.sent) * 80_000_001, 10**9
            )
            image.header = Header(
                stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=image.header.frame_id
            )
            self.sent.append(plain(image.header))
            self.publish(image)
            due = time.monotonic() + PERIOD_S
            while time.monotonic() < due:
                rclpy.spin_once(self.node, timeout_sec=PERIOD_S / 4)

    def objects(self):
        return json.loads(self.heard["tracks"][-1].data)["objects"]

    def show(self, image, name):
        """Start an object, note what comes back, correct it and remove it."""
        image.header.frame_id = name
        is_heard = self.orders["start"].get_subscription_count
        self.film(image, lambda: is_heard() and any(name in m.data for m in self.heard["tracks"]))
        self.heard["outlines"].clear()
        self.orders["start"].publish(box(LEFT))
        self.film(image, lambda: len(self.heard["outlines"]) >= 5 and self.objects())
        labels, outline, (found,) = (
            self.heard["labels"][-1],
            self.heard["outlines"][-1],
            self.objects(),
        )
        self.orders["correct"].publish(box(RIGHT, found["id"]))
        self.film(image, lambda: self.objects()[0]["bbox"][0] > LEFT[0])
        corrected = self.objects()
        self.orders["remove"].publish(Int32(data=found["id"]))
        self.film(image, lambda: not self.objects())
        return {
            "id": found["id"],
            "labels": (labels.encoding, labels.height, labels.step, bytes(labels.data)),
            "outline": [(point.x, point.y, point.z) for point in outline.polygon.points],
            "corrected": corrected,
            "headers": [plain(m.header) for m in (labels, *self.heard["outlines"])],
            "sent": [header for header in self.sent if header[2] == name],
        }


def main(folder, encodings, command):
    rclpy.init()
    with subprocess.Popen(command) as bridge:
        try:
            if encodings == ["jpeg"]:
                robot = Robot(CompressedImage, "/image_raw/compressed", bridge)
                data = array.array("B", (folder / "disc.jpg").read_bytes())
                seen = {"jpeg": robot.show(CompressedImage(format="jpeg", data=data), "jpeg")}
            else:
                robot = Robot(Image, "/image_raw", bridge)
                seen = {encoding: robot.show(padded(encoding), encoding) for encoding in encodings}
        finally:
            bridge.send_signal(signal.SIGINT)
    (folder / "seen").write_bytes(pickle.dumps(seen))
    return bridge.returncode


if __name__ == "__main__":
    split = sys.argv.index("--")
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:split], sys.argv[split + 1 :]))
