from importlib.resources import files

import numpy as np

from contourflow.io.palette import OBJECT_COLOURS, colour_of, colours_on_frame

CALL = """async ([source, objects, palette]) => {
  const module = await import(URL.createObjectURL(new Blob([source], { type: "text/javascript" })));
  return [...module.coloursOnFrame(objects, palette)];
}"""


def test_the_page_colours_a_crowd_as_the_overlay_does(browser):
    random = np.random.default_rng(0)
    ids = random.choice(range(1, 300), 100, replace=False).tolist()
    boxes = {n: random.integers((0, 0, 10, 20), (600, 400, 40, 90)).tolist() for n in ids}
    objects = [{"id": n, "bbox": box} for n, box in boxes.items()] + [{"id": 300, "bbox": None}]
    source = files("contourflow.viewer").joinpath("static/neighbour-colours.js").read_text()

    with browser.new_page() as page:
        shown = dict(page.evaluate(CALL, [source, objects, OBJECT_COLOURS]))

    assert shown == colours_on_frame(boxes) != {n: colour_of(n) for n in ids}
