from setuptools import setup

NAME = "contourflow_ros"

setup(
    name=NAME,
    version="0.3.0",
    license="MIT",
    packages=[NAME],
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", ["launch/bridge.launch.xml"]),
    ],
    entry_points={"console_scripts": [f"bridge = {NAME}.bridge:main"]},
)
