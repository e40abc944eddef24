import base64
import io
import json

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco

from contourflow.errors import InputError
from contourflow.frames import Frame
from contourflow.io.prompts.schedule import PromptSchedule
from contourflow.io.prompts.spec import PromptSpec
from contourflow.results import render
from contourflow.tracking.types import Remove, Track
from tests.support.results import SIZE, X, Y, disc, frame, track

LEFT, RIGHT = disc(40, 50, 20), disc(120, 40, 15)
TRIANGLE = [[10, 10], [60, 12], [30, 50]]


def plan(first=0, every=1, source="", **spec):
    return PromptSchedule(PromptSpec(**spec), first, SIZE, every=every, source=source)


def first_starts(first=0, **spec):
    return plan(first, **spec).commands(frame(first), None, (), 1)


def pixels(start):
    drawn = render(frame(0), [Track(start.id, "tracked", 1, start.outline, 0, 0)], SIZE, False)
    return drawn.objects[0].mask


def png(path, labels):
    Image.fromarray(np.uint8(labels)).save(path)
    return path


def text(path, content, encoding="utf-8"):
    path.write_bytes(
        (content if isinstance(content, str) else json.dumps(content)).encode(encoding)
    )
    return path


def test_labels_are_ids_and_other_shapes_follow_them(tmp_path):
    mask = png(tmp_path / "m.png", 2 * LEFT + 5 * RIGHT)

    starts = first_starts(mask=mask, box=[1, 2, 30, 40], point=[[5, 6]], polygon=[1, 1, 9, 1, 5, 9])

    assert [start.id for start in starts] == [2, 5, 6, 7, 8]
    assert np.array_equal(pixels(starts[0]), LEFT) and np.array_equal(pixels(starts[1]), RIGHT)
    assert (starts[2].box, starts[4].point) == ((1, 2, 30, 40), (5, 6))


def test_later_marks_correct_start_and_remove_on_their_frames(tmp_path):
    later = [
        {"frame": 4, "mask": png(tmp_path / "a.png", 255 * RIGHT)},
        {"frame": 6, "mask": tmp_path / "a.png", "id": 3},
        {"frame": 8, "box": [5, 5, 20, 20], "remove": [1]},
    ]
    made, tracks = plan(every=2, box=[20, 30, 40, 40], later=later), [track(1, LEFT)]

    def at(index):
        return made.commands(frame(index), index - 2, tracks, 2)

    assert at(2) == at(10) == []
    assert [start.id for start in at(4) + at(6)] == [1, 3]
    assert np.array_equal(pixels(at(4)[0]), RIGHT)
    assert [(type(each) is Remove, each.id) for each in at(8)] == [(True, 1), (False, 4)]
    assert made.frames_marked_after(5) == [6, 8]


def test_a_mask_for_a_dropped_frame_is_a_hint_on_the_next(tmp_path):
    made = plan(later=[{"frame": 4, "mask": png(tmp_path / "a.png", LEFT)}])
    (start,) = made.commands(frame(6), 3, (), 1)
    assert start.outline is None and start.rough.box == (20, 30, 40, 40)


def test_marks_keep_to_the_first_size_when_the_frames_grow():
    made = plan(later=[{"frame": 4, "box": [10, 10, 20, 20]}])
    (start,) = made.commands(Frame(4, 0, np.zeros((192, 320, 3), np.uint8)), 3, (), 1)
    assert start.box == (20, 20, 40, 40)


def test_mistakes_show_before_the_run(tmp_path):
    many = np.zeros(SIZE[::-1], np.uint16)
    many[10:70, 10:90] = np.kron(np.arange(1, 301).reshape(15, 20), np.ones((4, 4)))
    Image.fromarray(many).save(tmp_path / "many.png")
    two = png(tmp_path / "two.png", LEFT + 2 * RIGHT)
    for spec, cause in [
        ({"mask": png(tmp_path / "none.png", 0 * LEFT)}, "none.png: the mask is empty"),
        ({"mask": png(tmp_path / "all.png", X > 0)}, "all.png: .* whole frame"),
        ({"mask": tmp_path / "many.png"}, "many.png: 300 objects are past the limit"),
        ({"point": [[5, 5]] * 256}, "256 objects are past the limit"),
        ({"later": [{"frame": 900, "mask": tmp_path / "gone.png"}]}, "gone.png: No such file"),
        ({"later": [{"frame": 9, "mask": two, "id": 1}]}, "names one object, but 2"),
        ({"every": 2, "later": [{"frame": 9, "mask": two}]}, "frame 9 is marked, but"),
    ]:
        with pytest.raises(InputError, match=cause):
            plan(**spec)


def test_labelme_shapes_and_groups(tmp_path):
    patch = io.BytesIO()
    Image.fromarray(RIGHT[25:55, 105:135]).save(patch, "PNG")
    stored = base64.b64encode(patch.getvalue()).decode()
    shapes = [
        {"label": "é", "points": TRIANGLE, "shape_type": "polygon", "group_id": None},
        {"points": [[90, 80], [70, 60]], "shape_type": "rectangle"},
        {"points": [[1, 1], [9, 9]], "shape_type": "line"},
        {"points": [[40, 50], [60, 50]], "shape_type": "circle", "label": "a", "group_id": 1},
        {
            "points": [[105, 25], [134, 54]],
            "shape_type": "mask",
            "mask": stored,
            "label": "a",
            "group_id": 1,
        },
        {"points": [[7, 8]], "shape_type": "point"},
    ]
    path = text(
        tmp_path / "a.json", {"shapes": shapes, "imageWidth": 160, "imageHeight": 96}, "utf-8-sig"
    )

    polygon, box, group, point = first_starts(annotations=path)

    assert (polygon.polygon.tolist(), box.box, point.point) == (TRIANGLE, (70, 60, 20, 20), (7, 8))
    assert np.count_nonzero(pixels(group) != LEFT | RIGHT) <= 8


def test_coco_polygons_runs_and_boxes(tmp_path):
    ring = LEFT & ~disc(40, 50, 8)
    packed = coco.encode(np.asfortranarray(ring.astype(np.uint8)))
    segmentations = [
        [np.ravel(TRIANGLE).tolist()],
        {"size": packed["size"], "counts": packed["counts"].decode()},
        {"size": [96, 160], "counts": [96 * 150, 96 * 10]},
        [[0, 0, 9, 0, 9, 9, 0, 9], [20, 0, 29, 0, 29, 9, 20, 9]],
        [],
    ]
    objects = [
        {"image_id": 7, "segmentation": each, "bbox": [1, 2, 30, 40]} for each in segmentations
    ]
    path = text(tmp_path / "a.json", {"images": [{"id": 7}], "annotations": objects})

    polygon, text_runs, plain_runs, parts, box = first_starts(annotations=path)

    assert (polygon.polygon.tolist(), box.box) == (TRIANGLE, (1, 2, 30, 40))
    assert np.array_equal(pixels(text_runs), ring)
    assert np.array_equal(pixels(plain_runs), X > 150)
    assert np.array_equal(pixels(parts), (Y < 9) & (X % 20 < 9) & (X < 30))


def test_coco_images_are_matched_to_frames_by_name(tmp_path):
    images = [{"id": n, "file_name": f"C:\\shots\\f{n}.png"} for n in (11, 2, 1)]
    objects = [{"image_id": n, "bbox": [n, 0, 20, 20]} for n in (1, 2, 11)]
    path = text(tmp_path / "a.json", {"images": images, "annotations": objects})
    for name in ("f1.png", "f2.png"):
        png(tmp_path / name, LEFT)

    assert first_starts(0, annotations=path)[0].box[0] == 1
    assert first_starts(1, annotations=path, source=str(tmp_path))[0].box[0] == 2
    with pytest.raises(InputError, match="0 of its 3 images are named with the frame's number, 5"):
        plan(5, annotations=path)


def numbered(folder, names, **more):
    """A COCO file in which the left of each image's box is the image's position in `names`."""
    images = [{"id": at, "file_name": name} for at, name in enumerate(names)]
    objects = [{"image_id": at, "bbox": [at, 0, 20, 20]} | more for at in range(len(names))]
    return text(folder / "a.json", {"images": images, "annotations": objects})


@pytest.mark.parametrize(
    ("numbers", "index", "wanted"),
    [((0, 1, 2), 1, 1), ((1, 2, 3), 0, 1), ((1, 2, 3), 2, 3), ((1, 11), 0, 1), ((0, 10), 10, 10)],
)
def test_images_may_be_numbered_from_0_or_1(tmp_path, caplog, numbers, index, wanted):
    path = numbered(tmp_path, [f"out{number:04}.png" for number in numbers])
    assert first_starts(index, annotations=path)[0].box[0] == numbers.index(wanted)
    assert not caplog.text


def test_a_doubtful_numbering_is_named(tmp_path, caplog):
    for names, index in [(["1.png", "11.png"], 11), (["11.png", "12.png"], 11)]:
        with pytest.raises(InputError, match="from 0 or from 1, so frame 11 may be image 11 or 12"):
            plan(index, annotations=numbered(tmp_path, names))
    by_cvat = numbered(tmp_path, ["11.png", "12.png"], attributes={"occluded": False})
    assert first_starts(11, annotations=by_cvat)[0].box[0] == 0
    assert not caplog.text
    assert first_starts(21, annotations=numbered(tmp_path, ["11.png", "21.png"]))[0].box[0] == 1
    assert "from 0 or from 1" in caplog.text


@pytest.mark.parametrize("form", ["..\\upload\\3\\0a1b2c3d-{}.png", "{}_png.rf.9f3c07.jpg"])
def test_names_that_a_labelling_tool_changed_still_match(tmp_path, form):
    path = numbered(tmp_path, [form.format(stem) for stem in ("00", "10", "01")])
    for name in ("00.png", "01.png"):
        png(tmp_path / name, LEFT)
    assert first_starts(1, annotations=path, source=str(tmp_path))[0].box[0] == 2
    assert first_starts(1, annotations=path)[0].box[0] == 2


def coco_starts(folder, *objects):
    content = {"images": [{"id": 1}], "annotations": [{"image_id": 1} | each for each in objects]}
    return first_starts(annotations=text(folder / "a.json", content))


def test_crowds_and_ignored_regions_are_no_objects(tmp_path):
    runs = coco.encode(np.asfortranarray(LEFT.astype(np.uint8)))
    crowd = {"segmentation": runs | {"counts": runs["counts"].decode()}, "iscrowd": 1}
    (box,) = coco_starts(tmp_path, crowd, {"bbox": [5, 5, 20, 20], "iscrowd": 0})
    assert (box.id, box.box) == (1, (5, 5, 20, 20))
    (painted_in_cvat,) = coco_starts(tmp_path, crowd | {"attributes": {"occluded": False}})
    assert np.array_equal(pixels(painted_in_cvat), LEFT)

    shapes = [{"label": label, "points": TRIANGLE} for label in ("__ignore__", "_background_")]
    shapes.append({"label": "cat", "points": [[7, 8]], "shape_type": "point"})
    (cat,) = first_starts(annotations=text(tmp_path / "b.json", {"shapes": shapes}))
    assert (cat.id, cat.point) == (1, (7, 8))


def test_slivers_cost_no_other_object(tmp_path, caplog):
    square, line = [10, 10, 30, 10, 30, 30, 10, 30], [50, 50, 60, 60]
    slivers = [{"segmentation": each} for each in ([line], [[*line, 70, 70.01]], [line, line])]
    slivers.append({"bbox": [5, 5, 30, 0.5]})
    (start,) = coco_starts(tmp_path, *slivers, {"segmentation": [square, line]})
    assert np.array_equal(np.argwhere(pixels(start))[[0, -1]], [[10, 10], [29, 29]])
    assert "left out 4 of its objects" in caplog.text


def test_a_rotated_box_turns_clockwise_about_its_centre(tmp_path):
    turn = {"rotation": np.degrees(np.arctan2(3, 4))}
    (start,) = coco_starts(tmp_path, {"bbox": [30, 45, 40, 10], "attributes": turn})
    assert sorted(start.polygon.round(6).tolist()) == [[31, 42], [37, 34], [63, 66], [69, 58]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ('{"shapes": [', "not valid JSON"),
        ([1, 2], "neither LabelMe"),
        ({"shapes": []}, "marks no object"),
        ({"shapes": [{"points": [[1, "x"]]}]}, r"shapes\.0\.points\.0\.1"),
        ({"shapes": [{"points": TRIANGLE[:2]}]}, "three or more"),
        ({"shapes": [{"points": TRIANGLE}], "imageWidth": 320, "imageHeight": 192}, "320x192"),
        (
            {
                "images": [{"id": 1}],
                "annotations": [
                    {"image_id": 1, "segmentation": {"size": [96, 160], "counts": [10**12]}}
                ],
            },
            "does not add up",
        ),
    ],
)
def test_a_bad_polygon_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        plan(annotations=text(tmp_path / "a.json", content))


@pytest.mark.parametrize(
    "content",
    [
        "1,-1,11.5,21,30,40,0.9,-1,-1,-1\n1,-1,101,21,30,40,0.1,-1,-1,-1\n",
        "\ufeff1, 4, 11.5, 21, 30, 40, -1\r\n\r\n",
        "1.000e+00 -1 11.5 21 30 40",
        "1;-1;11,5;21;30;40;0,9\n;;;;;;\n",
        '"1"\t"-1"\t"11.5"\t"21"\t"30"\t"40"\n',
        "The north gate camera\n\nframe,id,left,top,width,height,conf\n1,1,11.5,21,30,40,1",
        "# frame,score,w,h,x,y\n1,0.9,30,40,11.5,21",
        "y,x,bb_height,bb_width,bb_top,bb_left,frame_rate,frame\n-1,-1,40,30,21,11.5,25,1",
        "Score,W,H,X,Y,Frame\n0.9,30,40,11.5,21,1",
        'frame,class,x,y,w,h\n1,"cat, black",11.5,21,30,40',
    ],
)
def test_detections_are_read_as_people_save_them(tmp_path, content):
    found = plan(detections=text(tmp_path / "det.txt", content)).detections(frame(0))
    assert found.boxes.tolist() == [[10.5, 20, 30, 40]]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("0,-1,11,21,30,40,1", "line 1: .*counts whole frames from 1"),
        ("1,-1,11,21,30,40,1\n2,-1,11,2l,30,40,1", "line 2: top is '2l'"),
        ("1;-1;1.402;21;30;40;0,9", "1.402 is unclear"),
        ("1,-1,11,21", "width is missing"),
        ("1,-1,11,21,nan,40", "not a finite number"),
        ("frame,id,x,y,h\n1,1,11,21,41", "names no width column"),
        ("1,-1,0.1,0.2,0.3,0.4,1", "fractions of the frame"),
        ("1,-1,11,21,30,40,0.2", "best score is 0.2"),
        ("1,-1,900,21,30,40,1", "no box lies in the 160x96 frame"),
        ("1,-1,11,21,30,40,1\n2,-1,11,5,21,30,40,1", "line 2: 8 cells"),
    ],
)
def test_a_bad_detections_file_names_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=rf"det\.txt: .*{cause}"):
        plan(detections=text(tmp_path / "det.txt", content))
