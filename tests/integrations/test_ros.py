"""The bridge, built by colcon and run with real rclpy, in a network that has only loopback."""

import math
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import cv2
import numpy as np
import onnx.parser
import pytest

from contourflow.evaluation.metrics import region_overlap
from tests.support.discs import LEFT, RADIUS, RIGHT, SIZE, D, K, box_around, disc, picture
from tests.support.launch import start
from tests.support.processes import records_in, summary_of
from tests.support.requirements import TOOLS, require, require_program

ROOT, ROS = Path(__file__).parents[2], TOOLS / "ros/bin"
VISION_MSGS = TOOLS / "vision_msgs"  # The other tests run without it.
ENCODINGS = ["rgb8", "bgr8", "mono8", "mono16"]


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    require((ROS / "colcon").exists(), "needs rclpy and colcon in .tools/ros, as .ci/run makes it")
    workspace = tmp_path_factory.mktemp("workspace")
    shutil.copytree(ROOT / "ros", workspace / "src")
    subprocess.run([ROS / "colcon", "build", "--merge-install"], cwd=workspace, check=True)
    return workspace / "install"


def in_ros(installed, folder, *command, extra=()):
    """ROS finds its peers by multicast, which must not leave the test."""
    apart = [require_program("unshare"), "--net", *["--map-root-user"] * (os.geteuid() != 0)]
    require(subprocess.call([*apart, "true"]) == 0, "needs the right to make network namespaces")
    apart += ["sh", "-c", '"$0" link set lo up && exec "$@"', require_program("ip")]
    packages = [
        ROOT,
        *(each for at in (installed, *extra) for each in at.glob("lib/*/site-packages")),
    ]
    environment = {"PYTHONPATH": os.pathsep.join(map(str, packages)), "ROS_HOME": str(folder)}
    environment["LD_LIBRARY_PATH"] = os.pathsep.join(str(at / "lib") for at in extra)
    return subprocess.run(
        [*apart, *map(str, command)], env=os.environ | environment, capture_output=True, text=True
    )


def launched(installed, **given):
    """The command that the launch file stands for. ROS's `launch` itself is not on PyPI."""
    launch = ElementTree.parse(installed / "share/contourflow_ros/launch/bridge.launch.xml")
    values = {arg.get("name"): arg.get("default") for arg in launch.iter("arg")} | given
    node = launch.find("node")
    words = [f"-r={each.get('from')}:={each.get('to')}" for each in node.iter("remap")]
    words += [f"-p={each.get('name')}:={each.get('value')}" for each in node.iter("param")]
    words = [re.sub(r"\$\(var (\w+)\)", lambda name: str(values[name[1]]), word) for word in words]
    program = installed / "lib" / node.get("pkg") / node.get("exec")
    return [program, "--ros-args", *(part for word in words for part in word.split("=", 1))]


def robot_sees(installed, folder, encodings, bridge):
    robot = [ROS / "python", "-m", "tests.support.ros_robot", folder, *encodings]
    ended = in_ros(installed, folder, *robot, "--", *bridge)
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    return pickle.loads((folder / "seen").read_bytes())


@pytest.fixture(scope="module")
def raw_run(installed, tmp_path_factory):
    folder, program = tmp_path_factory.mktemp("raw"), Path(sys.executable).with_name("contourflow")
    bridge = launched(installed, program=program, out=folder / "out")
    return robot_sees(installed, folder, ENCODINGS, bridge), next((folder / "out").iterdir())


def check_results(seen):
    assert set(seen["headers"]) <= set(seen["sent"])
    x, y, ids = np.array(seen["outline"]).T
    assert np.hypot(x - LEFT[0], y - LEFT[1]) == pytest.approx(RADIUS, abs=3)
    assert set(ids) == {seen["id"]}
    encoding, height, step, data = seen["labels"]
    labels = np.frombuffer(data, "<u2").reshape(height, step // 2)
    assert encoding == "mono16" and region_overlap(labels == seen["id"], disc(LEFT)) > 0.9
    (corrected,) = seen["corrected"]
    assert corrected["id"] == seen["id"] and corrected["centroid"] == pytest.approx(RIGHT, abs=2)
    assert 0.5 < corrected["identity"] <= 1 and isinstance(corrected["stationary"], bool)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_best_effort_camera_with_padded_rows_gets_outlines_with_its_stamps(raw_run, encoding):
    check_results(raw_run[0][encoding])


def test_the_label_image_has_the_trackers_pixels_and_ctrl_c_leaves_whole_results(raw_run):
    seen, out = raw_run[0]["bgr8"], raw_run[1]
    seconds, nanoseconds, _ = seen["headers"][0]
    (record,) = [r for r in records_in(out) if abs(r["time"] - seconds - nanoseconds / 1e9) < 1e-5]
    rows, columns = np.nonzero(np.frombuffer(seen["labels"][3], "<u2").reshape(270, 480))

    (found,) = record["objects"]
    assert len(rows) == pytest.approx(found["area"], rel=0.005)
    assert [columns.mean() + 0.5, rows.mean() + 0.5] == pytest.approx(found["centroid"], abs=0.1)
    assert summary_of(out)["frames"] == len(records_in(out))


def test_compressed_images_reach_a_tracker_that_runs_by_itself(installed, tmp_path):
    source = f"zmq+ipc://{tmp_path}/f"
    cv2.imwrite(str(tmp_path / "disc.jpg"), picture())
    bridge = launched(installed, compressed="true")
    bridge += ["-p", f"source:={source}", "-p", f"graph:={tmp_path}/out"]
    with start(tmp_path, {"main": {"source": source, "overlay": False}}, "--in-process"):
        check_results(robot_sees(installed, tmp_path, ["jpeg"], bridge)["jpeg"])


@pytest.fixture(scope="module")
def depth_run(installed, tmp_path_factory):
    """With vision_msgs, and a detector that always sees a car on the left disc."""
    require((VISION_MSGS / "lib").exists(), "needs .tools/vision_msgs, as .ci/run makes it")
    folder, program = (
        tmp_path_factory.mktemp("depth"),
        Path(sys.executable).with_name("contourflow"),
    )
    x, y, width, height = box_around(LEFT)
    top = y + (SIZE[0] - SIZE[1]) // 2  # The model's square input has the image in its middle.
    row = f"{x}, {top}, {x + width}, {top + height}, 0.9, 2" + ", 0" * 6 * 299
    model = f"""<ir_version: 8, opset_import: ["" : 17]>
        cars (float[1, 3, {SIZE[0]}, {SIZE[0]}] images) => (float[1, 300, 6] output0)
        {{ output0 = Constant <value = float[1, 300, 6] {{{row}}}> () }}"""
    onnx.save(onnx.parser.parse_model(model), folder / "cars.onnx")
    topics = {"depth": "/camera/aligned", "camera_info": "/camera/info"}
    bridge = launched(installed, program=program, out=folder / "out", detect="car,bus", **topics)
    robot = [ROS / "python", "-m", "tests.support.ros_depth_robot", folder]
    bridge += ["-p", f"detector:={folder}/cars.onnx"]
    ended = in_ros(installed, folder, *robot, *bridge, extra=[VISION_MSGS])
    assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
    return pickle.loads((folder / "seen").read_bytes()), ended.stderr


def test_detections_have_ids_labels_and_no_position_without_depth(depth_run):
    seen, log = depth_run

    for found in seen["none"] + seen["8UC1"]:
        assert (found["id"], found["label"], found["frame_id"]) == ("1", "car", "optical")
        assert found["box"] == pytest.approx([*LEFT, 2 * RADIUS, 2 * RADIUS], abs=3)
        assert np.isnan(found["position"]).all() and found["in_tracks"] is None
    assert log.count("must be 16UC1 or 32FC1, not '8UC1'") >= 1


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_positions_are_within_2_cm_on_generated_depth(depth_run, encoding):
    centre = np.array([[LEFT]]) - 0.5
    ray = [*cv2.undistortPoints(centre, np.reshape(K, (3, 3)), np.array(D)).ravel(), 1]

    for found in depth_run[0][encoding]:
        assert math.dist(found["position"], np.multiply(ray, found["true_depth"])) < 0.02
        assert found["in_tracks"] == found["position"]


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.3, 0.1, 0.004, -0.003, 0.02]),
        ("rational_polynomial", [0.5, -2.7, 0.001, -0.002, 1.6, 0.4, -2.5, 1.5]),
        ("equidistant", [-0.02, 0.05, -0.04, 0.008]),
        ("rectified", []),
    ],
)
def test_the_camera_undoes_opencvs_projection(monkeypatch, model, coefficients):
    monkeypatch.syspath_prepend(ROOT / "ros/contourflow_ros")
    from contourflow_ros.camera import Camera

    points = np.random.default_rng(0).uniform([-1, -0.6, 2], [1, 0.6, 4], (20, 1, 3))
    project = cv2.fisheye.projectPoints if model == "equidistant" else cv2.projectPoints
    shift = np.array([-0.1 * (model == "rectified"), 0, 0])  # A stereo pair's second camera.
    matrix = np.reshape(K, (3, 3))
    pixels = project(points, np.zeros(3), shift, matrix, np.array(coefficients))[0]
    roi = SimpleNamespace(x_offset=20, y_offset=10, width=400, height=200)
    fields = {"k": K, "d": coefficients or D, "p": np.c_[matrix, matrix @ shift], "roi": roi}
    camera = Camera(SimpleNamespace(distortion_model=model, **fields), model == "rectified")

    for point, pixel in zip(points[:, 0], pixels[:, 0], strict=True):
        binned = (pixel + 0.5 - (20, 10)) / 2
        assert camera.point(binned, (200, 100), point[2]) == pytest.approx(point, abs=1e-4)


def test_a_missing_tracker_is_named_with_the_remedy(installed, tmp_path):
    ended = in_ros(installed, tmp_path, *launched(installed, program=tmp_path / "absent"))
    assert ended.returncode == 2 and "set the parameter `program`" in ended.stderr
