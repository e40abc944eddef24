import io
import pickle
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from contourflow.algorithms.outline import Outline
from contourflow.algorithms.portable import to_plain
from contourflow.algorithms.shape.model_file import encode_shape_model, read_shape_model
from contourflow.algorithms.shape.training import train
from contourflow.cli.main import main
from contourflow.errors import InputError
from contourflow.evaluation.metrics import region_overlap
from tests.support.shapes import STRIDE_FRAMES, X, blob, disc, pixels, run, stage_with, strider

# Written by the first release, from 36 frames of `strider`. Every later one must open it.
VERSION_1 = Path(__file__).parent / "strider-v1.shapes"


def saved(folder, masks):
    folder.mkdir()
    for index, mask in enumerate(masks):
        Image.fromarray(mask.astype(np.uint8)).save(folder / f"{index}.png")
    return str(folder)


def altered(**changes):
    packed = io.BytesIO()
    np.savez_compressed(packed, **dict(np.load(VERSION_1)) | changes)
    return packed.getvalue()


@pytest.mark.parametrize("prior", ["auto", "adaptive", "dynamic"])
def test_a_version_1_model_restores_a_part_that_tracking_has_never_seen(prior):
    masks = [strider(n) & ~disc(130, 40, 30) for n in (2, 3)]

    _, tracks = run(stage_with(model=str(VERSION_1), prior=prior), masks)

    assert read_shape_model(VERSION_1).period == STRIDE_FRAMES
    assert region_overlap(strider(3), pixels(tracks[1].whole)) > 0.87


def test_an_object_unlike_the_model_is_learned_online():
    bar = blob() & (np.abs(X - 130) > 25)
    state, tracks = run(stage_with(model=str(VERSION_1), trim=True), [bar] * 4)

    assert not any(track.aided_by for track in tracks)
    assert state[1].memory.model.dynamic is None


@pytest.mark.parametrize(
    "masks", [[blob()] * 2, [strider(n) for n in range(12)]], ids=["rigid", "walker"]
)
def test_a_model_comes_back_from_its_file_as_it_was(tmp_path, masks):
    model = train([Outline.of_mask(mask) for mask in masks])
    (tmp_path / "model").write_bytes(encode_shape_model(model))

    read = read_shape_model(tmp_path / "model")

    np.testing.assert_equal(to_plain(read.subspace), to_plain(model.subspace))
    np.testing.assert_equal(read.modes.means, model.modes.means)
    np.testing.assert_allclose(read.modes.transitions, model.modes.transitions, rtol=1e-6)


def foreign_archive():
    packed = io.BytesIO()
    np.savez(packed, weights=np.ones(3))
    return packed.getvalue()


BAD_FILES = {
    "empty": (bytes, "not a shape model"),
    "pickle": (lambda: pickle.dumps({"mean": 1}), "not a shape model"),
    "other arrays": (foreign_archive, "not a shape model"),
    "cut off": (lambda: VERSION_1.read_bytes()[:2000], "damaged"),
    "newer": (lambda: altered(contourflow_shapes=2), "version 2.*upgrade"),
    "objects": (lambda: altered(mean=np.array([{}])), "damaged"),
    "sizes": (lambda: altered(transitions=np.ones((1, 2))), "transitions has the wrong size"),
    "nan": (lambda: altered(period=np.nan), "period holds an impossible value"),
    "huge": (lambda: altered(mean=np.zeros(2**22)), "past the limit"),
}


@pytest.mark.parametrize("kind", BAD_FILES)
def test_a_bad_file_is_named_with_its_fault(tmp_path, kind):
    content, message = BAD_FILES[kind]
    (tmp_path / "bad.shapes").write_bytes(content())

    with pytest.raises(InputError, match=f"bad.shapes.*{message}"):
        read_shape_model(tmp_path / "bad.shapes")


def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path):
    content, good = VERSION_1.read_bytes(), to_plain(read_shape_model(VERSION_1))
    places = [*range(0, len(content) - 600, 997), *range(len(content) - 600, len(content), 7)]
    refused = 0
    for place in places:
        changed = bytearray(content)
        changed[place] ^= 0x55
        (tmp_path / "model").write_bytes(changed)
        try:
            np.testing.assert_equal(to_plain(read_shape_model(tmp_path / "model")), good)
        except InputError as error:
            refused += "\n" not in str(error)

    assert refused > len(places) / 2


def test_a_missing_model_is_reported_before_any_frame(tmp_path):
    with pytest.raises(InputError, match=r"absent\.shapes: No such file"):
        stage_with(model=str(tmp_path / "absent.shapes"), prior="none").prepare()


def test_shapes_learn_writes_a_model_and_its_picture_and_spares_older_ones(tmp_path, capsys):
    masks = saved(tmp_path / "masks", [255 * strider(n) for n in range(36)] + [0 * X])
    model = tmp_path / "new" / "walker.shapes"
    arguments = ["shapes", "learn", masks, "--out", str(model)]

    assert main(arguments) == 0

    assert f"repeating every {STRIDE_FRAMES} frames" in capsys.readouterr().out
    assert np.ptp(Image.open(f"{model}.png")) > 200
    assert main([*arguments, "--frames", "5"]) == 2
    assert len(read_shape_model(model).coefficients) == 36
    assert main([*arguments, "--start", "33", "--overwrite"]) == 0
    assert len(read_shape_model(model).coefficients) == 3


def test_shapes_learn_names_what_is_wrong_with_the_masks(tmp_path, capsys):
    def learn(masks, *more):
        status = main(["shapes", "learn", masks, "--out", str(tmp_path / "model"), *more])
        return status, capsys.readouterr().err

    two = saved(tmp_path / "two", [blob() + 2 * disc(20, 20, 10)] * 3)
    cases = {
        "no such folder": learn(str(tmp_path / "absent")),
        "0 of the 3 masks read hold an object": learn(saved(tmp_path / "blank", [0 * X] * 3)),
        "holds objects [1, 2]: choose one with --object": learn(two),
        "hold object 7": learn(two, "--object", "7"),
    }

    for cause, (status, message) in cases.items():
        assert status == 2 and cause in message and message.count("\n") == 1
    assert learn(two, "--object", "2") == (0, "")
