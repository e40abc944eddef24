"""Builds the messages of vision_msgs 4 that the bridge publishes, since PyPI has no build of it.

Run it with ROS's Python: build_vision_msgs.py PREFIX
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

FIELDS = {
    "Point2D": "float64 x, float64 y",
    "Pose2D": "Point2D position, float64 theta",
    "BoundingBox2D": "Pose2D center, float64 size_x, float64 size_y",
    "ObjectHypothesis": "string class_id, float64 score",
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis, geometry_msgs/PoseWithCovariance pose"
    ),
    "Detection2D": (
        "std_msgs/Header header, ObjectHypothesisWithPose[] results, BoundingBox2D bbox, string id"
    ),
    "Detection2DArray": "std_msgs/Header header, Detection2D[] detections",
}
PACKAGE = """<package format="3">
  <name>vision_msgs</name>
  <version>4.0.0</version>
  <description>A part of vision_msgs, for tests.</description>
  <maintainer email="contourflow@example.invalid">The contourflow project</maintainer>
  <license>MIT</license>
  <member_of_group>rosidl_interface_packages</member_of_group>
</package>
"""
CMAKE = f"""cmake_minimum_required(VERSION 3.20)
project(vision_msgs)
foreach(package ament_cmake rosidl_default_generators geometry_msgs std_msgs)
  find_package(${{package}} REQUIRED)
endforeach()
# The wheels name Python's headers where they were on the machine that built them.
foreach(package builtin_interfaces geometry_msgs std_msgs)
  set_property(TARGET ${{package}}::${{package}}__rosidl_generator_py
    PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endforeach()
rosidl_generate_interfaces(vision_msgs {" ".join(f"msg/{name}.msg" for name in FIELDS)}
  DEPENDENCIES geometry_msgs std_msgs)
ament_package()
"""


def build(source: Path, prefix: Path) -> None:
    (source / "msg").mkdir()
    for name, fields in FIELDS.items():
        (source / f"msg/{name}.msg").write_text(fields.replace(", ", "\n") + "\n")
    (source / "package.xml").write_text(PACKAGE)
    (source / "CMakeLists.txt").write_text(CMAKE)
    options = {
        "CMAKE_INSTALL_PREFIX": prefix,
        "CMAKE_INSTALL_RPATH": f"{prefix}/lib;{sys.prefix}/lib",
        "CMAKE_PREFIX_PATH": sys.prefix,
        "Python3_EXECUTABLE": sys.executable,
        "BUILD_TESTING": "OFF",
    }
    environment = os.environ | {"AMENT_PREFIX_PATH": sys.prefix}
    for words in (
        ["-G", "Ninja", "-B", "build", *(f"-D{name}={value}" for name, value in options.items())],
        ["--build", "build", "--target", "install"],
    ):
        subprocess.run(["cmake", *words], cwd=source, env=environment, check=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        build(Path(folder), Path(sys.argv[1]).absolute())
