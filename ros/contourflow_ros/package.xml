<?xml version="1.0"?>
<package format="3">
  <name>contourflow_ros</name>
  <version>0.3.0</version>
  <description>Sends a camera's images to contourflow, and publishes outlines, detections and positions.</description>
  <maintainer email="contourflow@example.invalid">The contourflow project</maintainer>
  <license>MIT</license>

  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>launch_xml</exec_depend>
  <exec_depend>python3-msgpack</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-zmq</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
