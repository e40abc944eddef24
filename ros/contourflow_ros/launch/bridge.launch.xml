<launch>
  <arg name="image" default="/image_raw" description="The camera's topic"/>
  <arg name="depth" default="/depth" description="A depth image that is aligned with it"/>
  <arg name="camera_info" default="/camera_info" description="The camera's calibration"/>
  <arg name="compressed" default="false" description="Read IMAGE/compressed instead"/>
  <arg name="program" default="contourflow" description="The tracker's executable"/>
  <arg name="out" default="~/.ros/contourflow" description="Each run gets a folder in it"/>
  <arg name="preset" default="default" description="default, accurate, hu2013 or damlsm"/>
  <arg name="auto" default="false" description="Start objects that move"/>
  <arg name="detect" default="none" description="Classes to find, as in person,car or all"/>
  <arg name="view" default="false" description="Watch and control in a browser"/>

  <node pkg="contourflow_ros" exec="bridge" name="contourflow" output="screen">
    <remap from="image" to="$(var image)"/>
    <remap from="depth" to="$(var depth)"/>
    <remap from="camera_info" to="$(var camera_info)"/>
    <param name="compressed" value="$(var compressed)"/>
    <param name="program" value="$(var program)"/>
    <param name="out" value="$(var out)"/>
    <param name="preset" value="$(var preset)"/>
    <param name="auto" value="$(var auto)"/>
    <param name="detect" value="$(var detect)"/>
    <param name="view" value="$(var view)"/>
  </node>
</launch>
