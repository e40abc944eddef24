import cv2
import numpy as np
import pytest
import shapely
from skimage.color import deltaE_ciede2000, rgb2lab

from contourflow.frames import Frame
from contourflow.io.drawing import stroke, tint
from contourflow.io.overlay import draw_result
from contourflow.io.palette import colour_of
from contourflow.io.tags import Tag, draw_tags
from contourflow.results import FrameResult, TrackedObject


def bgr(object_id):
    return tuple(bytes.fromhex(colour_of(object_id)[1:])[::-1])


@pytest.mark.parametrize("seed", range(8))
def test_a_stroke_covers_the_pixels_within_half_its_width_and_no_others(seed):
    random = np.random.default_rng(seed)
    points, width = random.uniform(-30, 90, (6, 2)), random.uniform(1.5, 7)
    points[2], points[3, 1], points[4, 0] = points[1], points[1, 1], points[3, 0]
    points[5] *= 1e4
    image = np.zeros((50, 70, 3), np.uint8)
    stroke(image, points, (255, 0, 100), width)

    y, x = np.indices((50, 70)) + 0.5
    gaps = shapely.distance(shapely.LineString(points), shapely.points(x, y))
    assert (image[gaps < width / 2 - 0.51] == (255, 0, 100)).all()
    assert not image[gaps > width / 2 + 0.51].any()
    errors = image[..., 0] - 255 * np.clip(width / 2 + 0.5 - gaps, 0, 1)
    assert errors.min() > -3 and errors.mean() < 1  # Two segments may cover a pixel in part.


def test_a_tint_is_a_blend_within_the_mask():
    random = np.random.default_rng(0)
    image = random.integers(0, 256, (40, 300, 3), np.uint8)
    mask = np.cumsum(random.random((30, 280)) < 0.03, axis=1) % 2 == 1
    expected = image.astype(float)
    expected[10:, 20:][mask] += 0.25 * ((255, 0, 90) - expected[10:, 20:][mask])
    tint(image, (20, 10), mask, (255, 0, 90), 0.25)

    assert np.abs(image - expected).max() <= 0.5
    with pytest.raises(ValueError, match="within the image"):
        tint(image, (21, 10), mask, (0, 0, 0), 0.25)


@pytest.mark.parametrize("seed", range(5))
def test_every_tag_of_a_crowd_shows_whole_near_its_object(seed):
    points = np.random.default_rng(seed).uniform((380, 0), (640, 120), (20, 2))
    tags = [Tag(f"person {n}", tuple(at), bgr(n), str(n)) for n, at in enumerate(points, 1)]
    image = np.zeros((360, 640, 3), np.uint8)
    draw_tags(image, tags, 1.0)

    boxes = []
    for tag in tags:
        x, y, width, height = cv2.boundingRect(cv2.inRange(image, tag.colour, tag.colour))
        boxes.append(shapely.box(x, y, x + width, y + height))
        assert width > 10 and boxes[-1].distance(shapely.Point(tag.point)) < 4 * height
    assert shapely.union_all(boxes).area == sum(box.area for box in boxes)
    assert max(box.area for box in boxes) > 2 * min(box.area for box in boxes)  # Some have words.


def test_objects_of_near_ids_differ_clearly_in_colour():
    lab = rgb2lab(np.array([bgr(object_id)[::-1] for object_id in range(1, 100)], np.uint8))
    for gap in range(1, 29):
        assert deltaE_ciede2000(lab[gap:], lab[:-gap]).min() > (19 if gap < 4 else 10)


def test_neighbours_differ_in_colour_and_all_others_keep_their_own():
    boxes = {1: (20, 40, 20, 40), 30: (50, 40, 20, 40), 2: (50, 90, 20, 40), 59: (250, 40, 20, 40)}
    objects = []
    for n, (x, y, width, height) in boxes.items():
        contour = np.add([[0, 0], [width, 0], [width, height], [0, height]], (x + 0.5, y + 0.5))
        patch = np.ones((height, width), bool)
        objects.append(
            TrackedObject(n, "tracked", 1, bbox=boxes[n], contours=[contour], patch=patch)
        )

    image = draw_result(FrameResult(Frame(0, 0.0, np.zeros((480, 640, 3), np.uint8)), objects))

    drawn = {n: tuple(image[y + 10, x]) for n, (x, y, _, _) in boxes.items()}
    assert bgr(1) == bgr(30) == bgr(59)
    assert drawn == {1: bgr(1), 30: bgr(3), 2: bgr(2), 59: bgr(59)}
