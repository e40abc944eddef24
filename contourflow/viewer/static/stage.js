// The picture, and all that is drawn on it. Coordinates are the frame's, at any size on screen.

import { clamp, fromTemplate, mirror, percent, svg } from "./dom.js";
import { coloursOnFrame } from "./neighbour-colours.js";
import { distance, inverted, outlineOf, projected, ring } from "./shapes.js";
import { showTags } from "./tags.js";
import { namedSidesOf, totalOf, WAYS, zoneKey } from "./totals.js";

const DOUBTED_IDENTITY = 0.8;
const MAX_FULL_TAGS = 6; // With more objects, only the selected one's tag has its confidence.

const tenths = (value) => Math.round(10 * value) / 10;

let colours = ["#fff"];
export const useColours = (given) => (colours = given);
export const colourOf = (id) => (id ? colours[(id - 1) % colours.length] : "#fff");

// Records of earlier releases have neither field.
export const isDoubted = ({ identity }) => identity < DOUBTED_IDENTITY;
export const isUnconfirmed = ({ score }) => score < 0.5;

export function coloured(element, id) {
  element.style.setProperty("--colour", colourOf(id));
  return element;
}

export class Stage {
  record = null; // Of the picture on show.
  selected = null;
  companions = []; // Ids that stand out with the selected one.
  hasTags = true; // Without them, only those of the selected object and of a tool are shown.
  #hidden = {}; // What a tool draws itself: an object's `id`, or a `zone`.
  #zones = [];
  #totals = null;
  #grid = null;
  #colours = new Map(); // By id, on this frame.
  #sketchTags = [];
  #layers;
  #screen;

  constructor(element) {
    this.element = element;
    element.append(fromTemplate("layers"));
    const named = [...element.querySelectorAll("[data-layer]")];
    this.#layers = Object.fromEntries(named.map((each) => [each.dataset.layer, each]));
    this.paintCanvas = this.#layers.paint;
    this.#screen = this.#layers.picture.getContext("bitmaprenderer");
    new ResizeObserver(() => this.#drawTags()).observe(element);
  }

  show({ record, bitmap }) {
    const resized = String(record.size) !== String(this.record?.size);
    const hasTurned = String(record.view) !== String(this.record?.view);
    this.record = record;
    this.#colours = coloursOnFrame(record.objects, colours);
    if (resized) {
      const [width, height] = record.size;
      this.element.parentElement.style.setProperty("--aspect", width / height);
      this.#layers.drawing.setAttribute("viewBox", `0 0 ${width} ${height}`);
      Object.assign(this.#layers.picture, { width: bitmap.width, height: bitmap.height });
    }
    if (resized || hasTurned) this.#drawZones();
    this.#screen.transferFromImageBitmap(bitmap);
    this.element.dataset.frame = record.frame;
    this.drawObjects();
  }

  hide(hidden = {}) {
    this.#hidden = hidden;
    this.drawObjects();
    this.#drawZones();
  }

  drawObjects() {
    const makePath = () => svg("path");
    mirror(this.#layers.outlines, this.#shownObjects, ({ id }) => id, makePath, (path, object) => {
      path.style.setProperty("--colour", this.#colours.get(object.id));
      path.setAttribute("d", outlineOf(object));
      path.setAttribute("class", object.status);
      path.classList.toggle("selected", this.#standsOut(object));
      path.classList.toggle("unconfirmed", isUnconfirmed(object));
    });
    this.#drawTags();
  }

  showZones(zones, totals) {
    [this.#zones, this.#totals] = [zones, totals];
    this.#drawZones();
  }

  showGrid(grid) {
    this.#grid = grid;
    this.#drawZones();
  }

  // What a tool is in the middle of, as [path, class], in the colour of the object `id`.
  // `tags` are [point, text].
  sketch(paths = [], id = null, tags = []) {
    const hasTags = tags.length || this.#sketchTags.length;
    this.#sketchTags = tags.map(([[x, y], text]) => ({ text, point: [x, y - 6 * this.scale] }));
    if (hasTags) this.#drawTags();
    coloured(this.#layers.sketch, id).replaceChildren(
      ...paths.map(([d, kind]) => svg("path", { d, class: kind })),
    );
  }

  // What follows the pointer.
  showCursor(d = "", kind = "") {
    this.#layers.cursor.setAttribute("d", d);
    this.#layers.cursor.setAttribute("class", kind);
  }

  pointOf(event) {
    const box = this.element.getBoundingClientRect();
    const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    return this.record.size.map((side, axis) => tenths(clamp(shares[axis] * side, 0, side - 0.1)));
  }

  // Zones stay on the scene when the camera turns. A record's `view` leads from there to its frame.
  onFrame(points) {
    const { view } = this.record;
    return view ? projected(points, view).map((point) => point.map(tenths)) : points;
  }

  inScene(points) {
    const { view } = this.record;
    return (view ? projected(points, inverted(view)) : points).map((point) => point.map(tenths));
  }

  // Frame pixels to one pixel of the screen.
  get scale() {
    return this.record.size[0] / this.element.clientWidth;
  }

  isNear(one, other, reachOnScreen) {
    return distance(one, other) <= reachOnScreen * this.scale;
  }

  objectAt([x, y]) {
    const paths = [...this.#layers.outlines.children];
    const hit = paths.find((path) => path.isPointInFill(new DOMPoint(x, y)));
    return hit ? Number(hit.dataset.key) : null;
  }

  objectWith(id) {
    return this.record.objects.find((object) => object.id === id);
  }

  get #shownObjects() {
    return (this.record?.objects ?? []).filter((o) => o.contours && o.id !== this.#hidden.id);
  }

  get #shownZones() {
    const hidden = this.#hidden.zone && zoneKey(this.#hidden.zone);
    const zones = this.record ? this.#zones.filter((zone) => zoneKey(zone) !== hidden) : [];
    const moved = zones.map((zone) => ({ ...zone, corners: this.onFrame(zone.corners) }));
    return moved.filter(({ corners }) => corners.length);
  }

  #standsOut({ id }) {
    return id === this.selected || this.companions.includes(id);
  }

  #drawZones() {
    const make = ({ kind }) => svg("path", { class: kind });
    mirror(this.#layers.zones, this.#shownZones, zoneKey, make, (path, zone) => {
      path.setAttribute("d", ring(zone.corners));
      path.classList.toggle("occupied", totalOf(zone, this.#totals)?.count > 0);
    });
    const lines = (this.record && this.#grid?.lines.map((ends) => this.onFrame(ends))) ?? [];
    this.#layers.grid.setAttribute("d", lines.filter(({ length }) => length).map(ring).join(""));
    this.element.classList.toggle("unmatched", this.record?.view === null);
    const paths = [...this.#layers.zones.children].map((path) => path.getAttribute("d"));
    this.#layers.halo.setAttribute("d", paths.join(""));
    this.#drawTags();
  }

  // Those of zones come first, since they should not move.
  #drawTags() {
    if (!this.record || !this.element.clientWidth) return;
    const { scale } = this;
    const objects = this.#shownObjects.filter((o) => this.hasTags || this.#standsOut(o));
    const isFull = (object) => objects.length <= MAX_FULL_TAGS || this.#standsOut(object);
    const tags = [
      ...this.#sketchTags,
      ...(this.hasTags ? this.#shownZones : []).flatMap((zone) => this.#tagsOf(zone)),
      ...objects.map((o) => tagOf(o, isFull(o), this.#colours.get(o.id))),
    ];
    const onScreen = (tag, key) => ({ key, ...tag, point: tag.point.map((at) => at / scale) });
    showTags(this.#layers.tags, tags.map(onScreen));
  }

  // A zone's name has its occupancy. A line has a count on each side, of those that crossed to it.
  #tagsOf({ kind, table, corners }) {
    const isOutside = (side, axis) =>
      corners.every((at) => at[axis] < 0) || corners.every((at) => at[axis] > side);
    if (this.record.size.some(isOutside)) return [];
    const [top] = corners.toSorted(([x0, y0], [x1, y1]) => x0 + 2 * y0 - x1 - 2 * y1);
    const total = totalOf({ kind, table }, this.#totals);
    const note = this.record.view === null ? "paused" : total?.count;
    const tags = [{ text: (table.name || "ignored") + (note ? ` · ${note}` : ""), point: top }];
    if (kind !== "lines" || !total) return tags;
    const [[x0, y0], [x1, y1]] = corners;
    const reach = this.scale / distance(...corners);
    for (const { side, way, name } of namedSidesOf(table)) {
      const sign = side === "left" ? -1 : 1;
      const [dx, dy] = [-42 * (y1 - y0), 20 * (x1 - x0)].map((each) => sign * reach * each);
      const point = [(x0 + x1) / 2 + dx, (y0 + y1) / 2 + dy];
      const words = [WAYS[way].arrow, name, String(total[side])];
      tags.push({ text: words.filter(Boolean).join(" "), point, centred: true });
    }
    return tags;
  }
}

function tagOf(object, isFull, colour) {
  const { id, label, status, confidence, bbox } = object;
  const short = isDoubted(object) ? `${id}?` : String(id);
  const details = isFull ? [status !== "tracked" && status, `· ${percent(confidence)}`] : [];
  const text = [short, label, ...details].filter(Boolean).join(" ");
  const point = [bbox[0] + bbox[2] / 2, bbox[1]];
  return { key: `object ${id}`, text, short, point, colour };
}
