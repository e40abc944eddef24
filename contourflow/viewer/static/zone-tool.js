// Draws a zone, a line or an ignored region, or edits the table given as `target`.
//
// A state holds the `corners` and what is typed in the `form`, so that undo covers both.

import { History } from "./history.js";
import { alignedWith, cornersOf, dot, nearestOnSegment, ring } from "./shapes.js";
import { zonesIn } from "./totals.js";
import { formOf, listenToZoneForm, showZoneForm, tableOf } from "./zone-form.js";

const NOUNS = { zones: "zone", lines: "line", ignore: "region" };
const GRAB_REACHES = 2;

export class ZoneTool {
  isActive = true;
  #isOnCorner = false;
  #chosen = null; // The index of the corner that was touched last.
  #grab = null; // Gives the corners for the point that a drag has reached.

  constructor(view, mode, target = null, history = null) {
    Object.assign(this, { view, mode, target, stage: view.stage, isLine: mode === "lines" });
    this.noun = NOUNS[mode];
    const taken = zonesIn(view.status).map(({ table }) => table.name);
    let number = 1;
    while (taken.includes(`${this.noun} ${number}`)) number++;
    const form = formOf(target ?? { name: `${this.noun} ${number}` });
    this.history = history ?? new History({ corners: target ? cornersOf(target) : [], form });
    listenToZoneForm(view.ui, (field, text) => this.#type(field, text));
    this.stage.hide({ zone: target && { kind: mode, table: target } });
    this.draw();
  }

  get hint() {
    if (this.isLine && this.#isComplete) return "Drag its ends or the whole, and apply.";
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
    return !this.isLine && this.#corners.length > 0;
  }

  hover(point) {
    const now = this.#corners;
    const isOpen = now.length && !this.#isComplete && !this.#grab;
    this.stage.showCursor(isOpen ? `M${now.at(-1)}L${point}` : "", "box");
  }

  press({ from, reach }) {
    const now = this.#corners;
    const isNear = (point) => this.stage.isNear(point, from, GRAB_REACHES * reach);
    const corner = now.findIndex(isNear);
    if (corner >= 0) {
      this.#chosen = corner;
      this.#grab = (to) => now.with(corner, to);
    } else if (this.#isComplete && (!this.isLine || isNear(nearestOnSegment(from, ...now)))) {
      this.#grab = (to) => this.#moved(now, from, to);
    } else if (this.isLine) {
      this.#grab = (to) => (this.#isComplete ? alignedWith([from, to], now) : [from, to]);
    }
    this.#isOnCorner = corner >= 0;
  }

  drag({ to, hasMoved }) {
    if (hasMoved && this.#grab) this.#sketch(this.#grab(to));
  }

  release({ to }) {
    this.#keep(this.#grab?.(to));
  }

  click({ to, reach }) {
    const now = this.#corners;
    if (this.#isOnCorner || (this.isLine && this.#isComplete)) return this.#keep();
    this.#chosen = this.#placeFor(to, reach);
    this.#keep(now.toSpliced(this.#chosen, 0, to));
  }

  abandon() {
    this.#keep();
  }

  removeCorner() {
    const now = this.#corners;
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
    const { view, mode, target } = this;
    await view.edits.changeZone(mode, target, tableOf(mode, this.history.now, target));
  }

  draw() {
    showZoneForm(this.view.ui, this.mode, this.history.now);
    this.#sketch(this.#corners);
  }

  close() {
    showZoneForm(this.view.ui, null);
    this.stage.hide();
    this.stage.sketch();
    this.stage.showCursor();
  }

  get #corners() {
    return this.history.now.corners;
  }

  get #isComplete() {
    return this.#corners.length >= (this.isLine ? 2 : 3);
  }

  // While a zone is first drawn, corners go at the end. Otherwise they go on the nearest edge.
  #placeFor(point, reach) {
    const now = this.#corners;
    if (!this.#isComplete) return now.length;
    const gaps = now.map((corner, at) => {
      const [x, y] = nearestOnSegment(point, corner, now[(at + 1) % now.length]);
      return Math.hypot(x - point[0], y - point[1]) / this.stage.scale;
    });
    const least = Math.min(...gaps);
    return this.target || least <= reach ? gaps.indexOf(least) + 1 : now.length;
  }

  #moved(corners, from, to) {
    const shift = [0, 1].map((axis) => {
      const places = corners.map((corner) => corner[axis]);
      const room = [-Math.min(...places), this.stage.record.size[axis] - Math.max(...places)];
      return Math.min(Math.max(to[axis] - from[axis], room[0]), room[1]);
    });
    return corners.map((corner) => this.stage.inside(corner.map((at, axis) => at + shift[axis])));
  }

  // What is typed into one field without a break is one step.
  #type(field, text) {
    const { corners, form, typed } = this.history.now;
    if (typed === field) this.history.travel("undo");
    this.history.push({ corners, form: { ...form, [field]: text }, typed: field });
    this.view.showTool();
  }

  #keep(corners) {
    if (corners) this.history.push({ corners, form: this.history.now.form });
    this.#grab = null;
    this.draw();
    this.view.showTool();
  }

  #sketch(corners) {
    const shape = corners.length ? [[ring(corners), this.mode]] : [];
    const handles = corners.map((each, at) => [dot(each), at === this.#chosen ? "dot rim" : "dot"]);
    this.stage.showCursor();
    this.stage.sketch([...shape, ...handles]);
  }
}
