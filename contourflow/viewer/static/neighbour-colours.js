// The objects' colours on one frame, by the rule of `colours_on_frame` in io/palette.py.

const areNear = ([x, y, width, height], [u, v, wide, high]) =>
  2 * Math.max(u - x - width, x - u - wide, v - y - height, y - v - high) < height + high;

// A Map by id. Beside an older object of its colour, one takes the next that no neighbour has.
export function coloursOnFrame(objects, palette) {
  const usual = (id) => palette[(id - 1) % palette.length];
  const shown = objects.filter(({ bbox }) => bbox).sort((one, other) => one.id - other.id);
  const colours = new Map(shown.map(({ id }) => [id, usual(id)]));
  for (const { id, bbox } of shown) {
    const near = shown.filter((other) => other.id !== id && areNear(bbox, other.bbox));
    if (near.some((other) => other.id < id && colours.get(other.id) === usual(id))) {
      const taken = new Set(near.map((other) => colours.get(other.id)));
      const later = palette.map((_, step) => usual(id + step));
      colours.set(id, later.find((each) => !taken.has(each)) ?? usual(id));
    }
  }
  return colours;
}
