import pytest

from contourflow.viewer.rate_limit import RATE, next_rate


def settled(cores, tracker_cores, cores_per_picture, max_fps=25):
    fps, rates = max_fps, []
    for _ in range(40):
        fps = next_rate(fps, max_fps, cores - tracker_cores - fps * cores_per_picture, cores)
        rates.append(fps)
    return rates[20:]


@pytest.mark.parametrize(("cores", "tracker_cores"), [(8, 1.5), (2, 0.4), (1, 0.2)])
def test_a_machine_with_room_shows_every_picture(cores, tracker_cores):
    assert set(settled(cores, tracker_cores, 0.01)) == {25}


def test_a_busy_machine_shows_few_but_never_more_than_asked():
    assert set(settled(2, 1.3, 0.03)) == {RATE.min_fps}
    assert set(settled(2, 1.3, 0.03, max_fps=1)) == {1}
