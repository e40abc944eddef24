"""Tiny networks that find one coloured rectangle, if they get the input that their family wants."""

import json
import re
import sys
from typing import get_args

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from scipy.special import logit

from contourflow import Tracker
from contourflow.algorithms.inference import has_onnxruntime
from contourflow.algorithms.portable import from_plain, to_plain
from contourflow.errors import InputError
from contourflow.models.detection import (
    START_SCORE,
    FoundBoxes,
    describe_detector,
    open_detector,
    resize,
)
from contourflow.models.detection.classes import COCO_CLASSES
from contourflow.models.detection.pixels import FORMATS, PixelTrial, common_objects
from contourflow.settings import DetectSettings
from tests.support.requirements import require

pytestmark = pytest.mark.skipif(not has_onnxruntime(), reason="needs ONNX Runtime")

WIDTH, HEIGHT = 96, 64
CELLS = 12 * 8 + 6 * 4 + 3 * 2
CAR, TRUCK = 2, 7
RED, GREEN, BLUE = 200, 120, 40
BOX = (30, 60, 90, 100)
ULTRALYTICS = {"task": "detect", "names": str(dict(enumerate(COCO_CLASSES)))}

# Each gives the input's value for the rectangle, and for the first and last pixels of the input.
CENTRED = np.array([[RED, GREEN, BLUE], [114] * 3, [114] * 3]) / 255
TOP_LEFT = np.array([[BLUE, GREEN, RED], [0] * 3, [114] * 3], float)
STRETCHED = np.array([[RED, GREEN, BLUE], [0] * 3, [0] * 3]) / 255
IMAGENET = (STRETCHED - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]


def scene(height=128):
    image = np.zeros((height, 128, 3), np.uint8)
    image[BOX[1] : BOX[3], BOX[0] : BOX[2]] = BLUE, GREEN, RED
    return image


class Network:
    def __init__(self, expected=CENTRED, dtype=np.float32):
        self.nodes, self.constants, self.outputs = [], [], []
        self.dtype = np.dtype(dtype)
        colour, first, last = expected
        image = self.op("Cast", "images", to=onnx.TensorProto.FLOAT)

        def equals(value):
            error = self.op("Abs", self.op("Sub", image, value.reshape(1, 3, 1, 1)))
            error = self.op("ReduceMax", error, axes=[0, 1], keepdims=0)
            return self.op("Cast", self.op("Less", error, 0.01), to=onnx.TensorProto.FLOAT)

        def largest(values):
            return self.op("Unsqueeze", self.op("ReduceMax", values, keepdims=0), np.array([0]))

        inside = equals(colour)
        y, x = np.indices((HEIGHT, WIDTH), dtype=float)
        ends = [largest(self.op("Mul", inside, each)) for each in (999 - x, 999 - y, x + 1, y + 1)]
        ends = self.op("Mul", self.op("Concat", *ends, axis=0), np.array([-1.0, -1, 1, 1]))
        self.corners = self.op("Add", ends, np.array([999.0, 999, 0, 0]))
        to_centre = np.array([[0.5, 0, -1, 0], [0, 0.5, 0, -1], [0.5, 0, 1, 0], [0, 0.5, 0, 1]])
        self.centre = self.op("MatMul", self.corners, to_centre)
        self.unit_centre = self.op("Div", self.centre, np.array([WIDTH, HEIGHT] * 2, float))
        self.found = largest(inside)
        for value, pixel in ((first, x + y == 0), (last, x + y == WIDTH + HEIGHT - 2)):
            self.found = self.op(
                "Mul", self.found, largest(self.op("Mul", equals(value), pixel * 1.0))
            )

    def op(self, kind, *inputs, **attributes):
        names = []
        for each in inputs:
            if not isinstance(each, str):
                values = np.asarray(each)
                values = values.astype(np.float32) if values.dtype.kind == "f" else values
                each = f"constant{len(self.constants)}"
                self.constants.append(numpy_helper.from_array(values, each))
            names.append(each)
        self.nodes.append(helper.make_node(kind, names, [f"node{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def table(self, rows, box, values, row=0):
        """One row holds the box and then the values, if the rectangle was found. The rest is 0."""
        line = self.op("Concat", box, np.array(values, float), axis=0) if len(values) else box
        return self.op("Mul", np.eye(rows)[row][None, :, None], self.op("Mul", line, self.found))

    def output(self, name, source, shape, dtype=None):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype or self.dtype))
        self.nodes.append(helper.make_node("Cast", [source], [name], to=kind))
        self.outputs.append(helper.make_tensor_value_info(name, kind, shape))
        return self

    def save(self, path, metadata=None, shape=(1, 3, HEIGHT, WIDTH)):
        kind = helper.np_dtype_to_tensor_dtype(self.dtype)
        inputs = [helper.make_tensor_value_info("images", kind, shape)]
        if any("orig_target_sizes" in node.input for node in self.nodes):
            kind = onnx.TensorProto.INT64
            inputs.append(helper.make_tensor_value_info("orig_target_sizes", kind, ["N", 2]))
        graph = helper.make_graph(self.nodes, "tiny", inputs, self.outputs, self.constants)
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])
        helper.set_model_props(model, metadata or {})
        onnx.save(model, path)
        return path


def scores(classes=80, number=CAR, score=0.9):
    return np.eye(classes)[number] * score


def yolo(path, metadata=None, values=None, dynamic=False, dtype=np.float32):
    net = Network(CENTRED, dtype)
    values = scores() if values is None else values
    table = net.op("Transpose", net.table(CELLS, net.centre, values), perm=[0, 2, 1])
    if dynamic:
        net.output("output0", table, ["batch", "values", "anchors"])
        return net.save(path, {"imgsz": str([HEIGHT, WIDTH])}, ["batch", 3, "height", "width"])
    return net.output("output0", table, [1, 4 + len(values), CELLS]).save(path, metadata)


def yolo_end_to_end(path, metadata=None, values=(0.9, CAR)):
    net = Network(CENTRED)
    net.output("output0", net.table(300, net.corners, values), [1, 300, 4 + len(values)])
    return net.save(path, metadata)


def yolox(path, decoded=False, objectness=0.95):
    net = Network(TOP_LEFT)
    box = net.centre
    if not decoded:
        # The cell in column 2 and row 1 of the second grid, whose stride is 16.
        centre, size = (net.op("Gather", net.op("Div", box, 16.0), n) for n in ([0, 1], [2, 3]))
        box = net.op("Concat", net.op("Sub", centre, [2.0, 1.0]), net.op("Log", size), axis=0)
    table = net.table(CELLS, box, [objectness, *scores()], row=12 * 8 + 6 + 2)
    return net.output("output", table, [1, CELLS, 85]).save(path)


def rt_detr(path, classes=None, expected=STRETCHED):
    net = Network(expected)
    size = net.op("Cast", "orig_target_sizes", to=onnx.TensorProto.FLOAT)
    unit = net.op("Div", net.corners, np.array([WIDTH, HEIGHT] * 2, float))
    box = net.op("Mul", unit, net.op("Concat", size, size, axis=1))
    # As in the real ones, a query may be listed again with its second class.
    net.output("labels", net.op("Identity", [[CAR, TRUCK]]), ["N", 2], np.int64)
    net.output("boxes", net.op("Mul", np.ones((1, 2, 1)), box), ["N", 2, 4])
    net.output("scores", net.op("Mul", [[0.9, 0.6]], net.found), ["N", 2])
    if classes:
        bias = np.zeros(classes, np.float32)
        net.constants.append(numpy_helper.from_array(bias, "model.decoder.dec_score_head.2.bias"))
    return net.save(path)


def rt_detr_transformers(path, classes=80):
    net = Network(STRETCHED)
    logits = np.full((1, 300, classes), -9.0)
    logits[0, 0, CAR] = logit(0.9)
    net.output("logits", net.op("Identity", logits), [1, 300, classes])
    return net.output("pred_boxes", net.table(300, net.unit_centre, []), [1, 300, 4]).save(path)


def rt_detr_ultralytics(path, values=None, metadata=None):
    net = Network(STRETCHED)
    values = scores() if values is None else values
    net.output("output0", net.table(300, net.unit_centre, values), [1, 300, 4 + len(values)])
    return net.save(path, metadata)


def deepstream(path):
    net = Network(CENTRED)
    cells = net.op("Add", net.table(CELLS, net.corners, [0.9, CAR]), [0.0, 0, 0.1, 0.1, 0, 0])
    return net.output("output", cells, [1, CELLS, 6]).save(path)


def detr_on_the_hub(folder, config=None, expected=IMAGENET):
    """One query is sure of a car. Under a sigmoid, the others would be sure of something too."""
    net = Network(expected)
    logits = np.tile([1.0, 1, 9], (1, 100, 1))
    found = net.op("Mul", net.found, np.eye(100)[0][None, :, None] * [0, 12.4, 0])
    net.output("logits", net.op("Add", logits, found), [1, 100, 3])
    boxes = np.random.default_rng(0).uniform(0.1, 0.9, (1, 100, 4)) * (np.arange(100) > 0)[:, None]
    net.output("pred_boxes", net.op("Add", net.table(100, net.unit_centre, []), boxes), [1, 100, 4])
    names = {"model_type": "detr", "id2label": {"0": "person", "1": "car"}}
    (folder / "config.json").write_text(json.dumps(names))
    (folder / "preprocessor_config.json").write_text(json.dumps(config or {"do_normalize": True}))
    (folder / "onnx").mkdir()
    return net.save(folder / "onnx" / "model.onnx")


def constant(path, shape, metadata=None, input_shape=(1, 3, HEIGHT, WIDTH)):
    net = Network()
    return net.output("output0", net.op("Identity", np.zeros(shape)), shape).save(
        path, metadata, input_shape
    )


SEGMENT = ULTRALYTICS | {"task": "segment"}
RT_DETR_L = {"description": "Ultralytics rtdetr-l model trained on coco.yaml"}
TWO_CLASSES = RT_DETR_L | {"names": "{0: 'person', 1: 'car'}"}
ON_RT_DETR_DATA = {"description": "Ultralytics YOLO26n model trained on /RT-DETR/cars.yaml"}
MODELS = {
    "yolo": lambda path: yolo(path, ULTRALYTICS),
    "yolo without metadata": yolo,
    "yolo with open shapes": lambda path: yolo(path, dynamic=True),
    "yolo in half precision": lambda path: yolo(path, dtype=np.float16),
    "yolo with masks": lambda path: yolo(path, SEGMENT, [*scores(), *[3.0] * 32]),
    "end to end": yolo_end_to_end,
    "end to end with masks": lambda path: yolo_end_to_end(path, SEGMENT, [0.9, CAR, *[3.0] * 32]),
    "yolox": yolox,
    "yolox decoded": lambda path: yolox(path, decoded=True),
    "deepstream": deepstream,
    "yolo of an rt-detr's data": lambda path: yolo(path, ON_RT_DETR_DATA),
    "end to end, of an rt-detr's data": lambda path: yolo_end_to_end(path, ON_RT_DETR_DATA),
    "rt-detr": rt_detr,
    "rt-detr from transformers": rt_detr_transformers,
    "rt-detr from ultralytics": rt_detr_ultralytics,
    "rt-detr with best classes": lambda path: rt_detr_ultralytics(path, [0.9, CAR], RT_DETR_L),
    "rt-detr of two classes": lambda path: rt_detr_ultralytics(path, [0.1, 0.9], TWO_CLASSES),
    "rt-detr, best of two": lambda path: rt_detr_ultralytics(path, [0.9, 1], TWO_CLASSES),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("name", MODELS)
def test_every_layout_finds_the_car(name, path):
    detector = open_detector(MODELS[name](path))

    for image in (scene(), scene(height=104), scene(height=160)):
        found = detector.detect(image, ["car"])

        assert found.class_names == ("car",)
        assert found.boxes[0] == pytest.approx(BOX, abs=2.6)
        assert 0.85 < found.scores[0] < 0.95
    assert len(detector.detect(scene(), ["person"])) == 0
    assert len(detector.detect(scene()[..., ::-1])) == 0


@pytest.mark.parametrize("build", [yolo, yolox, rt_detr])
def test_resizing_beforehand_changes_nothing(build, path):
    detector, image = open_detector(build(path)), scene(height=150)
    size = describe_detector(path).input_size(128, 150)

    whole, small = detector.detect(image), detector.detect(resize(image, size))

    assert small.boxes * ([128 / size[0], 150 / size[1]] * 2) == pytest.approx(whole.boxes)
    assert np.array_equal(small.scores, whole.scores)
    assert len(whole) == 1


def test_a_second_guess_is_not_another_object(path):
    detector = open_detector(rt_detr(path))

    assert detector.detect(scene(), ["car", "truck"]).class_names == ("car",)
    assert detector.detect(scene(), ["truck"]).class_names == ()


@pytest.mark.parametrize("build", [yolo, yolo_end_to_end])
def test_a_van_whose_score_is_split_is_a_vehicle(build, path):
    if build is yolo:
        yolo(path, values=scores(score=0.3) + scores(number=TRUCK, score=0.25))
    else:
        rows = [[20, 10, 60, 40, 0.3, CAR], [21, 10, 60, 41, 0.25, TRUCK]]
        net = Network()
        net.output("output0", net.op("Identity", [rows]), [1, 2, 6]).save(path)
    detector = open_detector(path)

    car, vehicle = detector.detect(scene(), ["car"]), detector.detect(scene(), ["vehicle"])

    assert car.class_names == vehicle.class_names == ("car",)
    assert car.scores[0] < START_SCORE
    assert vehicle.scores[0] == pytest.approx(np.interp(0.55, (0.4, 1), (0.5, 1)))


def test_vehicle_names_a_models_own_classes(path):
    info = describe_detector(yolo(path, {"names": "['people', 'Van', 'motor']"}, scores(3)))

    assert info.select(["vehicle"]) == ("Van", "motor")


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (None, IMAGENET),
        ({"do_normalize": False, "image_mean": [0.5] * 3}, STRETCHED),
        ({"do_normalize": True, "image_mean": [0.5] * 3, "image_std": 0.5}, 2 * STRETCHED - 1),
    ],
)
def test_a_model_from_the_hub_is_read_as_its_configs_say(config, expected, tmp_path):
    found = open_detector(detr_on_the_hub(tmp_path, config, expected)).detect(scene())

    assert found.class_names == ("car",)
    assert found.boxes[0] == pytest.approx(BOX, abs=2.6)
    assert found.scores[0] > START_SCORE


def test_a_detr_without_its_config_is_not_taken_for_an_rt_detr(tmp_path):
    model = detr_on_the_hub(tmp_path)
    (tmp_path / "config.json").unlink()

    assert "no config.json" in refusal(describe_detector, model)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("rgb-imagenet", IMAGENET),
        ("bgr-0-255", STRETCHED[:, ::-1] * 255),
    ],
)
def test_a_stream_shows_which_pixels_a_model_wants(name, expected, path, caplog):
    rt_detr(path, expected=expected)
    images = [np.zeros_like(scene())] * 3 + [scene()] * 5 + [np.zeros_like(scene())] * 2

    def counts(settings):
        tracker = Tracker(detect=["car"], detector=path, settings=settings)
        return [len(tracker.update(image)) for image in images]

    assert any(counts({"detect.every": 1}))
    (said,) = caplog.messages
    assert f"gets {name} pixels" in said and "detect.input" in said
    assert not any(counts({"detect.every": 1, "detect.input": "rgb-0-1"}))
    assert len(open_detector(path, pixels=name).detect(scene())) == 1


def test_a_restart_goes_on_with_the_same_pixels(path):
    rt_detr(path, expected=IMAGENET)
    _, trial = open_detector(path).adapted(scene(), None)

    detector, _ = open_detector(path).adapted(scene() * 0, from_plain(to_plain(trial)))

    assert len(detector.detect(scene())) == 1


def test_boxes_that_ignore_the_image_are_no_evidence():
    boxes = np.array([[0, 0, 20, 20], [10, 60, 60, 100]], np.float32)
    noise = FoundBoxes(boxes, np.ones(2, np.float32), ("car", "car"))

    trial = PixelTrial("rgb-0-1").after(scene(), lambda _, name: noise if "255" in name else None)

    assert trial.best == "rgb-0-1"


def test_a_network_that_copes_with_either_format_gets_the_right_one():
    wanted = "rgb-imagenet"
    try:
        detr = open_detector()
    except InputError as error:
        require(False, str(error))

    def detect(image, name):
        """As a network that wants `wanted` sees it, but for values that 8 bits cannot hold."""
        mean, std = FORMATS[wanted].mean, FORMATS[wanted].std
        seen = 255 * (FORMATS[name].planes(image).transpose(1, 2, 0) * std + mean)
        return detr.detect(seen[..., ::-1].clip(0, 255).astype(np.uint8))

    trial = PixelTrial("rgb-0-1").after(common_objects(), detect)

    assert trial.is_settled and trial.best == wanted


def test_every_pixel_format_can_be_set():
    assert get_args(DetectSettings.model_fields["input"].annotation) == ("auto", *FORMATS)


def test_duplicates_go_and_neighbours_stay(path):
    rows = [
        [20, 10, 40, 50, 0.8, 0],
        [22, 10, 42, 50, 0.9, 0],  # The same person.
        [32, 10, 52, 50, 0.7, 0],  # One beside them.
        [22, 22, 42, 54, 0.6, 1],  # Their bicycle.
        [60, 10, 99, 20, 0.2, 0],  # Doubtful, and partly on the padding.
        [60, 30, 70, 40, 0.05, 0],
        [0, 0, 10, 10, 0.9, 0],  # Wholly on the padding.
        [np.nan, 0, 50, 50, 0.9, 0],
    ]
    net = Network()
    net.output("output0", net.op("Identity", [rows]), [1, len(rows), 6]).save(path)

    found = open_detector(path).detect(np.zeros((64, 64), np.uint8))

    assert found.class_names == ("person", "person", "bicycle", "person")
    assert found.boxes[:, [0, 2]].tolist() == [[6, 26], [16, 36], [6, 26], [44, 64]]
    assert (found.scores >= START_SCORE).tolist() == [True, True, True, False]


def test_yolox_multiplies_by_objectness(path):
    assert open_detector(yolox(path, objectness=0.3)).detect(scene()).scores == pytest.approx(0.27)


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("model.txt", "\ufeffcat\r\nhard hat\r\nfork lift\r\n\r\n"),
        ("model.names", "cat\nhard hat\nfork lift"),
        ("labels.txt", "cat\nhard hat\nfork lift\n"),
        ("config.json", json.dumps({"id2label": {"2": "fork lift", "0": "cat", "1": "hard hat"}})),
    ],
)
def test_names_come_from_a_file_beside_the_model(file, text, path):
    path.with_name(file).write_bytes(text.encode())

    detector = open_detector(yolo(path, values=scores(3)))

    assert detector.classes == ("cat", "hard hat", "fork lift")
    assert detector.detect(scene(), ["Fork_Lift"]).class_names == ("fork lift",)


def test_metadata_comes_before_a_shared_file_and_after_the_models_own(path):
    yolo(path, {"names": "{0: 'a', 1: 'b', 2: 'c'}"}, scores(3))
    path.with_name("labels.txt").write_text("d\ne\nf")
    assert describe_detector(path).classes == ("a", "b", "c")
    path.with_suffix(".txt").write_text("g\nh\ni")
    assert describe_detector(path).classes == ("g", "h", "i")


def test_classes_without_names_are_numbered(path):
    assert describe_detector(yolo(path, values=scores(3))).classes == ("0", "1", "2")
    assert describe_detector(rt_detr(path, classes=9)).classes == tuple("012345678")


def refusal(call, *arguments):
    with pytest.raises(InputError) as caught:
        call(*arguments)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_an_unknown_class_lists_the_known_ones(path):
    info = describe_detector(yolo(path, {"names": "['cat', 'dog', 'hen']"}, scores(3)))

    assert refusal(info.select, ["cat", "cow"]).endswith("'cow': choose from all, cat, dog, hen")


@pytest.mark.parametrize(
    "build",
    [
        lambda path: constant(path, [1, 1000]),
        lambda path: constant(path, [1, 3 * CELLS, 85]),  # YOLOv5
        lambda path: constant(path, [1, 3 * CELLS, 6]),  # The same, with one class.
        lambda path: constant(path, [1, CELLS, 84]),
        lambda path: constant(path, [1, 20, CELLS], {"task": "obb"}),
        lambda path: constant(path, [1, 84, CELLS], input_shape=[1, HEIGHT, WIDTH, 3]),
        lambda path: constant(path, [8, 84, CELLS], input_shape=[8, 3, HEIGHT, WIDTH]),
        lambda path: rt_detr_transformers(path, classes=92),  # The first DETR.
    ],
)
def test_an_unknown_model_lists_the_known_families(build, path):
    assert re.search("YOLO .*YOLOX, RT-DETR or D-FINE", refusal(describe_detector, build(path)))


def test_bad_files_get_one_line(path):
    assert "No such file" in refusal(open_detector, path)
    whole = yolo(path).read_bytes()
    for content in (b"", b"PK\x03\x04 a checkpoint", whole[: len(whole) // 2]):
        path.write_bytes(content)
        assert "damaged" in refusal(open_detector, path)
    path.write_bytes(whole.replace(b"Transpose", b"Unknown__"))
    assert "Unknown__" in refusal(open_detector, path)


@pytest.mark.parametrize("shape", [[1, 84, CELLS], [1, CELLS, 85], [1, 300, 6]])
@pytest.mark.parametrize("pixels", ["auto", "rgb-0-1"])
def test_a_model_that_gives_only_nan_is_refused(shape, pixels, path):
    net = Network()
    net.output("output0", net.op("Identity", np.full(shape, np.nan)), shape).save(path)

    assert "NaN" in refusal(open_detector, path, None, pixels)


def test_what_is_too_large_is_refused_unread(path):
    constant(path, [1, 84, CELLS], input_shape=[1, 3, 20_000, 20_000])
    assert "20000x20000 is past the limit" in refusal(describe_detector, path)
    for file in (path.with_suffix(".txt"), path):
        with file.open("wb") as sparse:
            sparse.truncate(3 * 10**9)
        assert refusal(describe_detector, path).startswith(f"{file}: the file is past the limit")


def test_a_missing_provider_is_named(path):
    said = refusal(open_detector, yolo(path), None, "auto", "Abacus")

    assert "'Abacus'" in said and "CPUExecutionProvider" in said


def test_a_python_without_onnxruntime_gets_one_line(path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    assert "Python 3.14 or older" in refusal(open_detector, yolo(path))
    assert "Python 3.14 or older" in refusal(open_detector)


def test_names_that_do_not_fit_get_one_line(path):
    assert "metadata" in refusal(describe_detector, yolo(path, {"names": "{0: cat"}))
    detector = open_detector(yolo_end_to_end(path, values=(0.9, 200)))
    assert "class 200" in refusal(detector.detect, scene())
    path.with_suffix(".txt").write_text("cat\ndog")
    assert "80 classes, but 2 names" in refusal(describe_detector, yolo(path))
    path.with_suffix(".txt").write_text("\n".join([*COCO_CLASSES, "background"]))
    assert "but 81 names" in refusal(describe_detector, MODELS["yolo with masks"](path))


@pytest.mark.parametrize("end_to_end", [False, True])
def test_a_segmentation_models_mask_is_the_outline(end_to_end, path):
    """The prototypes' sum is positive to the left of a diagonal through the box."""
    rows, columns = 4 * np.indices((HEIGHT // 4, WIDTH // 4)) + 2.0
    net, weights = Network(), [-2.0, 2.0]
    if end_to_end:
        net.output("output0", net.table(300, net.corners, [0.9, CAR, *weights], 7), [1, 300, 8])
    else:
        table = net.table(CELLS, net.centre, [*scores(), *weights], 7)
        net.output("output0", net.op("Transpose", table, perm=[0, 2, 1]), [1, 86, CELLS])
    prototypes = np.array([[columns, rows + 6]])
    net.output("output1", net.op("Identity", prototypes), prototypes.shape).save(path, SEGMENT)

    (car,) = Tracker(detector=path).update(scene())

    y, x = np.indices((128, 128)) + 0.5  # The input is half the size, and 16 px to the right.
    expected = scene().any(axis=2) & (x / 2 + 16 < y / 2 + 6)
    assert (car.mask ^ expected).sum() < 0.05 * expected.sum()
