import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageFilter, ImageOps

from contourflow.errors import InputError
from contourflow.io.palette import MASK_PALETTE
from contourflow.io.prompts.masks import read_labels

Y, X = np.mgrid[:120, :160]
DISC = np.hypot(X - 50, Y - 60) < 30
BAR = (X > 105) & (X < 140) & (Y > 20)
WHITE = Image.fromarray(DISC.astype(np.uint8) * 255)
PHOTO = np.random.default_rng(0).integers(0, 256, (120, 160, 3), np.uint8)


def painted(colour, paper=(0, 0, 0)):
    return Image.fromarray(np.where(DISC[..., None], colour, paper).astype(np.uint8))


def with_palette(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(np.ravel(colours).tolist())
    return image


def see_through(colours, alpha=WHITE):
    image = colours.copy()
    image.putalpha(alpha)
    return image


def blurred(image, radius=1):
    return image.filter(ImageFilter.GaussianBlur(radius))


EXACT = {
    "white.png": WHITE,
    "white.bmp": WHITE,
    "white.gif": WHITE,
    "zero-one.png": Image.fromarray(DISC.astype(np.uint8)),
    "one-bit.png": WHITE.convert("1"),
    "sixteen-bit.png": Image.fromarray(DISC.astype(np.uint16) * 65535),
    "sixteen-bit-one.tif": Image.fromarray(DISC.astype(np.uint16)),
    "float.tif": Image.fromarray(DISC.astype(np.float32) * 0.9),
    "red.png": painted((200, 0, 0)),
    "grey-as-colour.png": painted((128, 128, 128)),
    "opaque.png": WHITE.convert("RGBA"),
    "ink-on-paper.png": ImageOps.invert(WHITE),
    "blue-on-paper.png": painted((0, 0, 255), (255, 255, 255)),
    "palette.png": with_palette(DISC, MASK_PALETTE),
    "palette-255.png": WHITE.convert("P"),
    "palette-white-first.png": with_palette(~DISC, [(255, 255, 255), (0, 0, 0)]),
    "cutout.png": see_through(Image.fromarray(PHOTO)),
    "alpha-only.png": see_through(Image.new("L", WHITE.size)),
    "faint-layer.png": see_through(painted((255, 0, 0)), WHITE.point(lambda v: v // 3)),
}
SOFT = {
    "brush.png": blurred(WHITE),
    "wide-brush.png": blurred(WHITE, 4),
    "red-brush.png": blurred(painted((200, 0, 0))),
    "brush.gif": blurred(WHITE),
    "quantised.png": blurred(painted((0, 200, 90))).quantize(16),
    "scaled.png": WHITE.resize((640, 480)).resize(WHITE.size, Image.Resampling.LANCZOS),
    "feathered.png": see_through(Image.fromarray(PHOTO), blurred(WHITE)),
    "probability.tif": Image.fromarray(0.5 - np.tanh(np.hypot(X - 50, Y - 60, dtype="f") - 30) / 2),
    "white.jpg": WHITE,
    "red.jpg": painted((200, 0, 0)),
    "ink.jpg": ImageOps.invert(WHITE),
    "lossy.webp": painted((200, 0, 0)),
    "once-a-jpeg.png": Image.fromarray(
        cv2.imdecode(cv2.imencode(".jpg", np.asarray(WHITE), [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0)
    ),
}


def saved(tmp_path, name, image, **options):
    image.save(tmp_path / name, **options)
    return read_labels(tmp_path / name, (160, 120))


@pytest.mark.parametrize("name", EXACT)
def test_a_two_valued_mask_is_object_one(tmp_path, name):
    assert np.array_equal(saved(tmp_path, name, EXACT[name]), DISC)


@pytest.mark.parametrize("name", SOFT)
def test_soft_edges_are_not_extra_objects(tmp_path, name):
    labels = saved(tmp_path, name, SOFT[name])
    assert np.unique(labels).tolist() == [0, 1]
    assert np.count_nonzero(labels != DISC) < 0.03 * DISC.sum()


@pytest.mark.parametrize("ids", [(1, 2), (7, 3), (0, 3), (100, 200), (300, 2)])
def test_labels_stay_ids(tmp_path, ids):
    labels = DISC * ids[0] + BAR * ids[1]
    forms = [Image.fromarray(labels.astype(np.uint16))]
    if max(ids) < 256:
        palette = with_palette(labels, MASK_PALETTE)
        forms += [Image.fromarray(labels.astype(np.uint8)), palette, palette.convert("RGB")]
        forms.append(with_palette(labels, [(0, 0, 0), *PHOTO.reshape(-1, 3)[:255]]))
        forms.append(with_palette(labels, np.repeat(np.arange(256), 3)))

    for form in forms:
        assert np.array_equal(saved(tmp_path, "mask.png", form), labels)


def test_a_mosaic_of_small_touching_labels_is_not_taken_for_a_blur(tmp_path):
    labels = np.zeros((120, 160), np.uint8)
    labels[10:70, 10:70] = np.kron(np.arange(1, 226).reshape(15, 15), np.ones((4, 4)))
    assert np.array_equal(saved(tmp_path, "cells.png", Image.fromarray(labels)), labels)


@pytest.mark.parametrize(
    "palette", [MASK_PALETTE, [(0, 0, 0), (200, 0, 0), *[(255,) * 3] * 254], None]
)
def test_the_void_band_is_no_object(tmp_path, palette):
    band = np.hypot(X - 50, Y - 60) < 34
    labels = np.where(DISC, 1, band * 255).astype(np.uint8)
    image = Image.fromarray(labels) if palette is None else with_palette(labels, palette)
    assert np.array_equal(saved(tmp_path, "voc.png", image), DISC)


@pytest.mark.parametrize("name", ["two.png", "two.jpg"])
@pytest.mark.parametrize("colours", [[(0, 255, 0), (255, 0, 0)], [(128,) * 3, (255,) * 3]])
def test_two_soft_objects_stay_two(tmp_path, name, colours):
    pixels = DISC[..., None] * colours[0] + BAR[..., None] * colours[1]

    labels = saved(tmp_path, name, blurred(Image.fromarray(pixels.astype(np.uint8))))

    assert np.unique(labels).tolist() == [0, 1, 2]
    assert np.count_nonzero(labels != DISC + 2 * BAR) < 0.03 * (DISC | BAR).sum()


def test_a_layer_has_an_object_for_each_colour(tmp_path):
    pixels = DISC[..., None] * (0, 255, 0, 255) + BAR[..., None] * (255, 0, 0, 255)
    labels = saved(tmp_path, "layer.png", Image.fromarray(pixels.astype(np.uint8)))
    assert np.array_equal(labels, DISC + 2 * BAR)


def test_a_mask_that_covers_most_of_the_border_is_not_inverted(tmp_path):
    large = (X > 20) | (Y > 20)
    assert np.array_equal(saved(tmp_path, "near.png", Image.fromarray(large)), large)


def test_a_mask_is_turned_upright_before_its_size_is_checked(tmp_path):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = WHITE.rotate(90, expand=True)

    assert np.array_equal(saved(tmp_path, "a.png", sideways, exif=exif), DISC)
    with pytest.raises(InputError, match=r"b\.png: the mask's size is 120x160, but .* 160x120"):
        saved(tmp_path, "b.png", sideways)


@pytest.mark.parametrize("name", ["frame.jpg", "frame.png"])
def test_a_photograph_is_no_mask(tmp_path, name):
    from skimage.data import astronaut

    with pytest.raises(InputError, match="looks like a photograph"):
        saved(tmp_path, name, Image.fromarray(astronaut()).resize((160, 120)))
