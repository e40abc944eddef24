import numpy as np
import pytest

from contourflow import InputError
from contourflow.pipeline.coordinator.state_file import DoubleBufferedFile


def read(stem):
    return DoubleBufferedFile(stem, sync=False).read()


def test_a_torn_write_falls_back_to_the_one_before(tmp_path):
    stem = tmp_path / "state"
    assert read(stem) is None
    file = DoubleBufferedFile(stem, sync=True)
    for frame, length in ((1, 900), (2, 100), (3, 100)):
        file.write({"frame": frame, "phi": np.arange(length, dtype=np.float32)})
    assert read(stem)["frame"] == 3 and read(stem)["phi"].sum() == 4950
    whole = (tmp_path / "state.b").read_bytes()
    for torn in (b"", whole[:30], whole[:300], whole[:300] + b"\xff" + whole[301:]):
        (tmp_path / "state.b").write_bytes(torn)
        assert read(stem)["frame"] == 2


def test_another_version_is_named(tmp_path):
    DoubleBufferedFile(tmp_path / "state", sync=False).write({})
    path = tmp_path / "state.b"
    path.write_bytes(path.read_bytes().replace(b"state\n\x02", b"state\n\x03"))
    with pytest.raises(InputError, match="format 3"):
        read(tmp_path / "state")
