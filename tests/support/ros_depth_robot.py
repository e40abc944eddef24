"""A robot with a depth camera, run by ROS's Python: ros_depth_robot.py FOLDER BRIDGE...

It sends each kind of depth image in turn, and saves the detections that come back in FOLDER.
"""

import array
import json
import pickle
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import rclpy
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, Image
from vision_msgs.msg import Detection2DArray

from tests.support.discs import LEFT, SIZE, D, K, disc
from tests.support.ros_robot import Robot, padded, plain

FRAMES = 6


def depth_image(encoding, metres, seed):
    """A tilted disc before a wall, with noise and holes. 32FC1 has half the resolution."""
    rng, columns = np.random.default_rng(seed), np.arange(SIZE[0]) + 0.5
    depth = np.where(disc(LEFT), metres + 0.002 * (columns - LEFT[0]), 5.0)
    depth += rng.normal(0, 0.01, depth.shape)
    depth[rng.random(depth.shape) < 0.3] = np.nan
    if encoding == "32FC1":
        values = depth[1::2, 1::2].astype(">f4")
    else:
        values = np.nan_to_num(1000 * depth).astype(">u2")
    rows = np.pad(values.view(np.uint8), ((0, 0), (0, 8)))
    height, width = values.shape
    layout = {"height": height, "width": width, "step": rows.shape[1], "is_bigendian": 1}
    return Image(encoding=encoding, data=array.array("B", rows.tobytes()), **layout)


class DepthRobot(Robot):
    def __init__(self, bridge):
        super().__init__(Image, "/image_raw", bridge)
        self.encoding, self.depths, self.found = "none", {}, []
        self.depth = self.node.create_publisher(Image, "/camera/aligned", 10)
        self.info = self.node.create_publisher(CameraInfo, "/camera/info", qos_profile_sensor_data)
        topic = "/contourflow/detections"
        self.node.create_subscription(Detection2DArray, topic, self.found.append, 100)

    def publish(self, image):
        """The distance differs from frame to frame, so the depth of another frame would show."""
        super().publish(image)
        metres = 1.5 + 0.1 * (len(self.sent) % 7)
        self.depths[plain(image.header)] = self.encoding, metres
        if self.encoding != "none":
            lens = {"k": K, "d": D, "distortion_model": "plumb_bob"}
            self.info.publish(CameraInfo(width=SIZE[0], height=SIZE[1], **lens))
            depth = depth_image(self.encoding, metres, len(self.sent))
            depth.header = image.header
            self.depth.publish(depth)

    def answers(self):
        records = [json.loads(message.data) for message in self.heard["tracks"]]
        objects = {tuple(each["header"]["stamp"].values()): each["objects"] for each in records}
        answers = []
        for message in self.found:
            encoding, metres = self.depths[key := plain(message.header)]
            if encoding != self.encoding or not message.detections or key[:2] not in objects:
                continue
            (each,) = message.detections
            box, (result,) = each.bbox, each.results
            centre, at = box.center.position, result.pose.pose.position
            answer = {"id": each.id, "label": result.hypothesis.class_id, "true_depth": metres}
            answer |= {"box": [centre.x, centre.y, box.size_x, box.size_y], "frame_id": key[2]}
            answer |= {"position": [at.x, at.y, at.z]}
            answers.append(answer | {"in_tracks": objects[key[:2]][0].get("position")})
        return answers

    def look(self, encoding):
        def usable():
            # On a busy machine a depth image may be dropped, or come too late.
            answers = self.answers()
            return [each for each in answers if each["in_tracks"] or not expects_depth]

        self.encoding, expects_depth = encoding, encoding in ("16UC1", "32FC1")
        image = padded("bgr8")
        image.header.frame_id = "optical"
        self.film(image, lambda: len(usable()) >= FRAMES)
        return usable()


def main(folder, command):
    rclpy.init()
    with subprocess.Popen(command) as bridge:
        try:
            robot = DepthRobot(bridge)
            seen = {kind: robot.look(kind) for kind in ("none", "8UC1", "16UC1", "32FC1")}
        finally:
            bridge.send_signal(signal.SIGINT)
    (folder / "seen").write_bytes(pickle.dumps(seen))
    return bridge.returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
