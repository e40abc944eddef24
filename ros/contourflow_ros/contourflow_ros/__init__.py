"""The ROS 2 bridge. Of contourflow it imports only what needs just numpy, pyzmq and msgpack."""
