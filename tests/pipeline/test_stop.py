import ctypes
import signal
import time

import pytest

from contourflow.pipeline.context import Stopped, StopSignal


def test_a_signal_that_arrives_in_a_callback_from_c_still_stops_the_wait():
    stop = StopSignal()
    callback = ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGTERM))

    with stop.on(signal.SIGTERM), pytest.raises(Stopped), stop.interruptible():
        callback()
        time.sleep(20)


def test_a_signal_outside_a_wait_stops_the_next_one():
    stop = StopSignal()
    with stop.on(signal.SIGTERM):
        signal.raise_signal(signal.SIGTERM)
        with pytest.raises(Stopped), stop.interruptible():
            pytest.fail("the wait began")
