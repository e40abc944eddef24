// Tags on the picture that do not cover each other, by the rules of the overlay's io/tags.py.

import { clamp, html, mirror, setText } from "./dom.js";

const GAP_PX = 3;
// Where a tag may go, in its own widths and heights from its point. Below it, it hides its object.
const cost = ([across, down]) => 100 * (down > 0) + 2 * across ** 2 + down ** 2;
const STEPS = [-3, -2, -1, 0, 1, 2]
  .flatMap((down) => [0, -1, 1, -2, 2].map((across) => [across, down]))
  .sort((one, other) => cost(one) - cost(other));

const ruler = html("canvas").getContext("2d");

const meet = (one, other) =>
  Math.abs(one.top - other.top) < one.height &&
  one.left < other.left + other.width &&
  other.left < one.left + one.width;

// A tag has a `key`, a `text`, and the `point` on the screen that it stands above. It may have a
// `colour`, a `short` text for where there is no room, and be `centred` on its point.
export function showTags(layer, tags) {
  const { clientWidth: right, clientHeight: bottom } = layer;
  const { fontSize, fontFamily, lineHeight } = getComputedStyle(layer);
  const height = parseFloat(lineHeight);
  ruler.font = `600 ${fontSize} ${fontFamily}`;
  const widthOf = (text) => Math.min(Math.ceil(ruler.measureText(text).width + 10), right / 2);
  const placed = new Map();

  function place(tag, text, width, corners) {
    const others = [...placed.values()].filter((box) => box.tag !== tag);
    for (const [x, y] of corners) {
      const [left, top] = [clamp(x, 0, right - width), clamp(y, 0, bottom - height)];
      const box = { tag, text, left: Math.round(left), top: Math.round(top), width, height };
      if (!others.some((other) => meet(box, other))) return placed.set(tag, box);
    }
  }

  for (const tag of tags) {
    const text = tag.short ?? tag.text;
    const width = widthOf(text);
    const x = tag.point[0] - width / 2;
    const y = tag.point[1] - (tag.centred ? height / 2 : height + GAP_PX);
    const corners = STEPS.map(([i, j]) => [x + i * (width + 1), y + j * (height + 1)]);
    place(tag, text, width, corners);
  }
  for (const { tag, left, top, width } of [...placed.values()]) {
    const spare = widthOf(tag.text) - width;
    const corners = [0.5, 0, 1].map((share) => [left - share * spare, top]);
    place(tag, tag.text, width + spare, corners);
  }
  const make = () => html("span", { className: "tag" });
  mirror(layer, [...placed.values()], ({ tag }) => tag.key, make, (element, box) => {
    setText(element, box.text);
    element.classList.toggle("place", !box.tag.colour);
    element.style.setProperty("--colour", box.tag.colour ?? "");
    element.style.width = `${box.width}px`;
    element.style.translate = `${box.left}px ${box.top}px`;
  });
}
