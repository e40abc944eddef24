// Draws a line or a list of corners on the scene, or edits those of `target`.
//
// A state holds the `corners` and what is typed in the `form`, so that undo covers both. Corners
// are kept in the scene's pixels, so they stay in place while the camera turns. Subclasses give
// `noun`, `hint`, `showForm` and `save`.

import { alignedWith, dot, nearestOnSegment, ring } from "./shapes.js";

const GRAB_REACHES = 2;

export class ShapeTool {
  isActive = true;
  #isOnCorner = false;
  #view = null;
  #chosen = null; // The index of the corner that was touched last.
  #grab = null; // Gives the corners for the point that a drag has reached.

  // With two `leastCorners`, the shape is a line.
  constructor(view, mode, target, history, leastCorners) {
    Object.assign(this, { view, mode, target, history, leastCorners, stage: view.stage });
    this.isLine = leastCorners === 2;
  }

  get hasChanges() {
    return this.history.can("undo");
  }

  get isComplete() {
    return this.corners.length >= this.leastCorners;
  }

  get canApply() {
    return this.isComplete;
  }

  get canRemoveCorner() {
    return !this.isLine && this.corners.length > 0;
  }

  // On the frame on show.
  get corners() {
    return this.stage.onFrame(this.history.now.corners);
  }

  // A file takes those of its first frame, and a feed those of its present one.
  get cornersToSend() {
    return this.view.editor ? this.history.now.corners : this.corners;
  }

  hover(point) {
    const now = this.corners;
    const isOpen = now.length && !this.isComplete && !this.#grab;
    this.stage.showCursor(isOpen ? `M${now.at(-1)}L${point}` : "", "box");
  }

  press({ from, reach }) {
    const now = this.corners;
    const isNear = (point) => this.stage.isNear(point, from, GRAB_REACHES * reach);
    const corner = now.findIndex(isNear);
    if (corner >= 0) {
      this.#chosen = corner;
      this.#grab = (to) => now.with(corner, to);
    } else if (this.isComplete && (!this.isLine || isNear(nearestOnSegment(from, ...now)))) {
      this.#grab = (to) => this.#moved(now, from, to);
    } else if (this.isLine) {
      this.#grab = (to) => (this.isComplete ? alignedWith([from, to], now) : [from, to]);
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
    if (this.#isOnCorner || (this.isLine && this.isComplete)) return this.#keep();
    this.#chosen = this.placeFor(to, reach);
    this.#keep(this.corners.toSpliced(this.#chosen, 0, to));
  }

  abandon() {
    this.#keep();
  }

  // The index that a new corner gets.
  placeFor() {
    return this.corners.length;
  }

  // The form, once the corner of that index has gone.
  formWithout() {
    return this.history.now.form;
  }

  removeCorner() {
    const now = this.corners;
    if (!this.canRemoveCorner) return;
    const at = Math.min(this.#chosen ?? Infinity, now.length - 1);
    this.#chosen = null;
    this.#keep(now.toSpliced(at, 1), this.formWithout(at));
  }

  // What is typed into one field without a break is one step.
  type(field, changes) {
    const { corners, form, typed } = this.history.now;
    if (typed === field) this.history.travel("undo");
    this.history.push({ corners, form: { ...form, ...changes }, typed: field });
    this.#keep();
  }

  travel(way) {
    this.history.travel(way);
    this.#chosen = null;
    this.#keep();
  }

  async apply() {
    if (!this.canApply) throw new Error(this.hint);
    await this.save();
  }

  draw() {
    this.showForm();
    this.#sketch(this.corners);
  }

  followCamera() {
    const view = String(this.stage.record.view);
    if (view !== this.#view && !this.#grab) this.#sketch(this.corners);
    this.#view = view;
  }

  close() {
    this.isClosed = true;
    this.stage.hide();
    this.stage.sketch();
    this.stage.showCursor();
  }

  #moved(corners, from, to) {
    const shift = [0, 1].map((axis) => {
      const places = corners.map((corner) => corner[axis]);
      // After a pan, a corner may lie outside the frame.
      const low = Math.min(-Math.min(...places), 0);
      const high = Math.max(this.stage.record.size[axis] - Math.max(...places), 0);
      return Math.min(Math.max(to[axis] - from[axis], low), high);
    });
    return corners.map((corner) => corner.map((at, axis) => at + shift[axis]));
  }

  #keep(corners, form = this.history.now.form) {
    const isLost = this.view.editor && this.stage.record.view === null;
    if (corners && !isLost) this.history.push({ corners: this.stage.inScene(corners), form });
    this.#grab = null;
    this.draw();
    this.view.showTool();
    if (corners && isLost) throw new Error("This frame does not match the scene. Draw on another.");
  }

  #sketch(corners) {
    const shape = corners.length ? [[ring(corners), this.mode]] : [];
    const handles = corners.map((each, at) => [dot(each), at === this.#chosen ? "dot rim" : "dot"]);
    const numbers = this.isNumbered ? corners.map((point, at) => [point, String(at + 1)]) : [];
    this.stage.showCursor();
    this.stage.sketch([...shape, ...handles], null, numbers);
  }
}
