// Draws a zone, a line or an ignored region, or edits the one given as `old`.

import { History } from "./history.js";
import { cornersOf, dot, nearestOnSegment } from "./shapes.js";
import { zonesIn } from "./totals.js";
import { readZoneForm, showZoneForm } from "./zone-form.js";

const NOUNS = { zones: "zone", lines: "line", ignore: "region" };
const GRAB_REACHES = 2;

export class ZoneTool {
  isActive = true;
  #isOnCorner = false;
  #chosen = null; // The index of the corner that was touched last.
  #grab = null; // Gives the corners for the point that a drag has reached.

  constructor(view, mode, old = null) {
    Object.assign(this, { view, mode, old, stage: view.stage, isLine: mode === "lines" });
    this.history = new History(old ? cornersOf(old) : []);
    const taken = zonesIn(view.status).map(({ table }) => table.name);
    let number = 1;
    while (taken.includes(`${NOUNS[mode]} ${number}`)) number++;
    showZoneForm(view.ui, mode, old ?? { name: `${NOUNS[mode]} ${number}` });
    view.ui.zoneReverse.onclick = () => this.#keep([...this.history.now].reverse());
    this.stage.hide({ zone: old && { kind: mode, table: old } });
    this.#draw();
  }

  get hint() {
    if (this.isLine && this.#isComplete) return "Drag its ends. Sides are seen along the arrow.";
    if (this.isLine) return "Drag from one end of the line to the other.";
    if (this.#isComplete) return "Drag a corner or the whole, or click to add a corner.";
    const what = this.mode === "zones" ? "the zone" : "a region in which no object should start";
    return `Click the corners of ${what}, in order.`;
  }

  get hasChanges() {
    return this.history.can("undo");
  }

  get canApply() {
    return this.#isComplete;
  }

  get canRemoveCorner() {
    return !this.isLine && this.history.now.length > 0;
  }

  hover(point) {
    const { now } = this.history;
    const isOpen = now.length && !this.#isComplete && !this.#grab;
    this.stage.showCursor(isOpen ? `M${now.at(-1)}L${point}` : "", "box");
  }

  press({ from, reach }) {
    const { now } = this.history;
    const isNear = (point) => this.stage.isNear(point, from, GRAB_REACHES * reach);
    const corner = now.findIndex(isNear);
    if (corner >= 0) {
      this.#chosen = corner;
      this.#grab = (to) => now.with(corner, to);
    } else if (this.#isComplete && (!this.isLine || isNear(nearestOnSegment(from, ...now)))) {
      this.#grab = (to) => this.#moved(now, from, to);
    } else if (this.isLine) {
      this.#grab = (to) => [from, to];
    }
    this.#isOnCorner = corner >= 0;
  }

  drag({ to, hasMoved }) {
    if (hasMoved && this.#grab) this.#draw(this.#grab(to));
  }

  release({ to }) {
    this.#keep(this.#grab?.(to));
  }

  click({ to, reach }) {
    const { now } = this.history;
    if (this.#isOnCorner || (this.isLine && this.#isComplete)) return this.#keep();
    this.#chosen = this.#placeFor(to, reach);
    this.#keep(now.toSpliced(this.#chosen, 0, to));
  }

  abandon() {
    this.#keep();
  }

  removeCorner() {
    const { now } = this.history;
    if (!this.canRemoveCorner) return;
    const at = Math.min(this.#chosen ?? Infinity, now.length - 1);
    this.#chosen = null;
    this.#keep(now.toSpliced(at, 1));
  }

  travel(way) {
    this.history.travel(way);
    this.#chosen = null;
    this.#keep();
  }

  async apply() {
    if (!this.#isComplete) throw new Error(this.hint);
    const { view, mode, old } = this;
    const corners = { [this.isLine ? "points" : "polygon"]: this.history.now };
    const table = { ...readZoneForm(view.ui, mode, old), ...corners };
    await view.edits.changeZone(mode, old, table);
  }

  close() {
    showZoneForm(this.view.ui, null);
    this.stage.hide();
    this.stage.sketch();
    this.stage.showCursor();
  }

  get #isComplete() {
    return this.history.now.length >= (this.isLine ? 2 : 3);
  }

  // While a zone is first drawn, corners go at the end. Otherwise they go on the nearest edge.
  #placeFor(point, reach) {
    const { now } = this.history;
    if (!this.#isComplete) return now.length;
    const gaps = now.map((corner, at) => {
      const [x, y] = nearestOnSegment(point, corner, now[(at + 1) % now.length]);
      return Math.hypot(x - point[0], y - point[1]) / this.stage.scale;
    });
    const least = Math.min(...gaps);
    return this.old || least <= reach ? gaps.indexOf(least) + 1 : now.length;
  }

  #moved(corners, from, to) {
    const shift = [0, 1].map((axis) => {
      const places = corners.map((corner) => corner[axis]);
      const room = [-Math.min(...places), this.stage.record.size[axis] - Math.max(...places)];
      return Math.min(Math.max(to[axis] - from[axis], room[0]), room[1]);
    });
    return corners.map((corner) => this.stage.inside(corner.map((at, axis) => at + shift[axis])));
  }

  #keep(corners) {
    if (corners) this.history.push(corners);
    this.#grab = null;
    this.#draw();
    this.view.showTool();
  }

  #draw(corners = this.history.now) {
    const shape = corners.length ? [[this.stage.pathOfZone(this.mode, corners), this.mode]] : [];
    const handles = corners.map((each, at) => [dot(each), at === this.#chosen ? "dot rim" : "dot"]);
    this.stage.showCursor();
    this.stage.sketch([...shape, ...handles]);
  }
}
