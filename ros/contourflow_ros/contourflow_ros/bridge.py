"""The node: images go to the tracker over ZeroMQ, and results come back under their headers."""

import signal
import sys
import threading
import time
from collections import OrderedDict
from contextlib import ExitStack, closing
from functools import partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import rclpy
from geometry_msgs.msg import PolygonStamped
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header, Int32, String

from contourflow.client import Client, Record
from contourflow.errors import InputError
from contourflow.io.live.sender import FrameSender
from contourflow.io.ros_images import seconds_of, unpack_image
from contourflow_ros import outputs
from contourflow_ros.depth import DepthInput
from contourflow_ros.graph_link import GraphLink
from contourflow_ros.own_tracker import OwnTracker, own_tracker

_OWN_TRACKER = {
    "program": "contourflow",
    "out": "~/.ros/contourflow",
    "preset": "default",
    "auto": False,
    "view": False,
    "detect": "none",
    "detector": "",
}
_OTHER_TRACKER = {"source": "", "graph": "", "stream": "", "keys": "", "host": "main"}
_KEPT_HEADERS = 8192  # Enough for the first frame to wait out the tracker's first compilation.
_QUIET_S = 10
_MIN_SCORE = 0.5


class _SentImage(NamedTuple):
    header: Header
    size: tuple[int, int] | None  # Unknown for a compressed image.
    arrived: float


class Bridge(Node):
    def __init__(self, cleanup: ExitStack) -> None:
        super().__init__("contourflow")
        self._headers: OrderedDict[float, _SentImage] = OrderedDict()
        self._lock = threading.Lock()
        self._tracker: OwnTracker | None = None
        self._warned: dict[str, float] = {}
        self._labels = self.create_publisher(Image, "~/labels", 10)
        self._outlines = self.create_publisher(PolygonStamped, "~/outlines", 1000)
        self._tracks = self.create_publisher(String, "~/tracks", 10)
        self._detections = None
        if find_spec("vision_msgs"):
            from contourflow_ros.detections import MESSAGE, detections

            self._detections = self.create_publisher(MESSAGE, "~/detections", 10), detections
        else:
            self.get_logger().info("vision_msgs is not installed, so there is no ~/detections")

        topic = self.resolve_topic_name("image")
        defaults = {"rectified": "image_rect" in topic, "depth_tolerance": 0.05}
        self._depth = DepthInput(*self._declare(defaults).values())

        own, other = self._declare(_OWN_TRACKER), self._declare(_OTHER_TRACKER)
        if bool(other["source"]) != bool(other["graph"]):
            raise InputError("to use a tracker that runs by itself, set both `source` and `graph`")
        if not other["source"]:
            self._tracker = tracker = cleanup.enter_context(own_tracker(**own))
            other |= {"source": tracker.source, "graph": tracker.out}
            self.get_logger().info(f"results go to {tracker.out}")
        guard = {"keys": other["keys"] or None, "host": other["host"]}
        self._sender = cleanup.enter_context(FrameSender(other["source"], **guard))
        connect = partial(Client, other["graph"], other["stream"] or None, backlog=True, **guard)
        self._graph = cleanup.enter_context(closing(GraphLink(connect, self._publish, self._warn)))

        # A reliable subscriber would get nothing from a best-effort camera.
        kind = Image
        if self._declare({"compressed": False})["compressed"]:
            kind, topic = CompressedImage, topic.removesuffix("/compressed") + "/compressed"
        self.create_subscription(kind, topic, self._on_image, qos_profile_sensor_data)
        self.create_subscription(Image, "depth", self._on_depth, qos_profile_sensor_data)
        self.create_subscription(CameraInfo, "camera_info", self._on_info, qos_profile_sensor_data)
        self.create_subscription(PolygonStamped, "~/start", self._on_start, 10)
        self.create_subscription(PolygonStamped, "~/correct", self._on_correct, 10)
        self.create_subscription(Int32, "~/remove", self._on_remove, 10)

    def has_tracker(self) -> bool:
        if self._tracker is None or (status := self._tracker.process.poll()) is None:
            return True
        self.get_logger().error(f"the tracker ended with status {status}; see its own message")
        return False

    def _declare(self, defaults: dict[str, Any]) -> dict[str, Any]:
        return {name: self.declare_parameter(name, given).value for name, given in defaults.items()}

    def _warn(self, text: str) -> None:
        now = time.monotonic()
        recent = {said: when for said, when in self._warned.items() if now < when + _QUIET_S}
        if text not in recent:
            self._warned = recent | {text: now}
            self.get_logger().warning(text)

    def _on_image(self, message: Image | CompressedImage) -> None:
        is_raw = isinstance(message, Image)
        seconds = seconds_of(message.header.stamp)
        with self._lock:
            # A record names its frame by the time that was sent with it, to a microsecond.
            size = (message.width, message.height) if is_raw else None
            self._headers[round(seconds, 6)] = _SentImage(message.header, size, time.monotonic())
            if len(self._headers) > _KEPT_HEADERS:
                self._headers.popitem(last=False)
        try:
            self._sender.send(unpack_image(message) if is_raw else bytes(message.data), seconds)
        except InputError as error:
            self._warn(str(error))

    def _on_depth(self, message: Image) -> None:
        try:
            self._depth.add(message)
        except InputError as error:
            self._warn(str(error))

    def _on_info(self, message: CameraInfo) -> None:
        self._depth.info = message

    def _with_positions(self, record: Record, size: Any, arrived: float) -> Record:
        positions = {}
        try:
            positions = self._depth.positions(record, size, arrived)
        except InputError as error:
            self._warn(str(error))
        objects = [each | {"position": positions.get(each["id"])} for each in record["objects"]]
        return record | {"objects": objects}

    def _publish(self, record: Record) -> None:
        with self._lock:
            sent = self._headers.get(record["time"])
        if sent is None:
            return  # The frame was sent before this node started.
        header, size = sent.header, record.get("size") or sent.size or self._graph.frame_size()
        if self._depth.is_used and size:
            record = self._with_positions(record, size, sent.arrived)
        self._tracks.publish(outputs.tracks(record, header))
        # The other messages have no field in which to say that an object may not be real.
        real = [each for each in record["objects"] if each.get("score", 1) >= _MIN_SCORE]
        record = record | {"objects": real}
        if self._outlines.get_subscription_count():
            for outline in outputs.outlines(record, header):
                self._outlines.publish(outline)
        if self._labels.get_subscription_count() and size:
            self._labels.publish(outputs.labels(record, header, size))
        if self._detections:
            publisher, detections = self._detections
            if publisher.get_subscription_count():
                publisher.publish(detections(record, header))

    def _on_start(self, message: PolygonStamped) -> None:
        def start(client: Client) -> None:
            self.get_logger().info(f"started object {client.add(**_shape_of(message))}")

        self._graph.submit(start)

    def _on_correct(self, message: PolygonStamped) -> None:
        ids = {point.z for point in message.polygon.points}
        if len(ids) != 1 or not (object_id := ids.pop()).is_integer():
            self._warn("a correction needs the object's id as the z of each of its points")
        else:
            self._graph.submit(lambda client: client.correct(object_id, **_shape_of(message)))

    def _on_remove(self, message: Int32) -> None:
        self._graph.submit(lambda client: client.remove(message.data))


def _shape_of(message: PolygonStamped) -> Record:
    """One point is a click, two are a box's opposite corners, and more are a polygon."""
    points = [(point.x, point.y) for point in message.polygon.points]
    if len(points) == 2:
        (left, right), (top, bottom) = map(sorted, zip(*points, strict=True))
        return {"box": (left, top, right - left, bottom - top)}
    return {"point": points[0]} if len(points) == 1 else {"polygon": points}


def main() -> int:
    # With its own handlers, rclpy would shut down under the thread that publishes.
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    stops: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda caught, _: stops.append(caught))
    try:
        with ExitStack() as cleanup:
            executor = SingleThreadedExecutor()
            executor.add_node(bridge := Bridge(cleanup))
            while not stops and bridge.has_tracker():
                executor.spin_once(timeout_sec=0.2)
    except InputError as error:
        print(f"contourflow_ros: {error}", file=sys.stderr)
        return 2
    finally:
        rclpy.try_shutdown()
    return 0 if stops else 1
