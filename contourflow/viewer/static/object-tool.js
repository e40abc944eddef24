// Marks a new object, or corrects `target`, with clicks, a box or the brush.
//
// Subclasses say what follows from each: addPoint, addBox, preparePaint, draw and save. A state
// holds the shape so far: any of box, point and mask, with points to include and exclude.

import { History } from "./history.js";
import { Paint } from "./paint.js";
import { boxBetween, circle, rectangle } from "./shapes.js";

export const NO_SHAPE = { include: [], exclude: [] };

export class ObjectTool {
  noun = "outline";
  typedLabel; // For `target`, if it is to have another.
  #queue = Promise.resolve();
  #waiting = 0;
  #stroke = null;

  constructor(view, mode, target = null, history = new History(NO_SHAPE)) {
    Object.assign(this, { view, mode, target, history, stage: view.stage });
    this.paint = new Paint(view.stage);
  }

  get isBrush() {
    return this.mode === "brush" || this.mode === "erase";
  }

  get hasChanges() {
    const isBusy = this.#waiting > 0 || this.#stroke !== null;
    return this.history.can("undo") || this.typedLabel !== undefined || isBusy;
  }

  get idle() {
    return this.#queue;
  }

  // Whose label is shown: an object's id, or null for that of new objects.
  get subject() {
    return this.isActive ? this.target : this.stage.selected;
  }

  get label() {
    return this.subject ? (this.typedLabel ?? this.view.labelOf(this.subject)) : this.view.newLabel;
  }

  setLabel(text) {
    this.target = this.subject;
    if (!this.target) this.view.newLabel = text;
    else this.typedLabel = text === this.view.labelOf(this.target) ? undefined : text;
    if (this.target) this.view.editor?.player.stop();
    this.view.showTool();
  }

  // As a command takes it: without one, an object keeps its label.
  get labelToSend() {
    return this.target ? this.typedLabel?.trim() : this.view.newLabel.trim() || undefined;
  }

  // A new object is drawn in the colour that it will most likely get.
  get colourId() {
    return this.target ?? 1 + Math.max(0, ...this.view.knownIds);
  }

  get isActive() {
    return this.hasChanges || this.target !== null;
  }

  // Steps run in the order of the user's gestures, however long the server takes over each.
  enqueue(step) {
    this.#waiting++;
    const done = this.#queue
      .then(() => this.isClosed || step())
      .finally(() => {
        this.#waiting--;
        this.view.showTool();
      });
    this.#queue = done.catch(() => {});
    return done;
  }

  hover(point) {
    if (this.isBrush) this.stage.showCursor(circle(point, this.#radius), "ring");
  }

  press(gesture) {
    this.view.editor?.player.stop();
    const removes = ["erase", "exclude"].includes(this.mode) !== gesture.isOpposite;
    // Only a pick starts an object beside the selected one, and nothing is erased from a new one.
    if (!this.isActive && (this.isBrush || removes)) {
      this.target = (removes && this.stage.objectAt(gesture.from)) || this.stage.selected;
      if (removes && !this.target) throw new Error("Choose the object to take a part from first.");
    }
    gesture.removes = removes;
    if (!this.isBrush) return;
    this.#stroke = gesture.from;
    const ready = this.enqueue(() => this.paint.isShown || this.preparePaint());
    return Promise.all([ready, this.drag(gesture)]);
  }

  drag(gesture) {
    const { from, to, removes } = gesture;
    if (this.#stroke) {
      const [last, radius] = [this.#stroke, this.#radius];
      this.#stroke = to;
      return this.enqueue(() => this.paint.stroke(last, to, radius, removes));
    }
    if (this.#drawsBox(gesture)) this.stage.showCursor(rectangle(boxBetween(from, to)), "box");
  }

  click(gesture) {
    const { to, removes, isRepeat } = gesture;
    if (this.#stroke) return this.release(gesture);
    if (isRepeat || removes === undefined || this.isBrush) return;
    const hit = !this.isActive && this.stage.objectAt(to);
    if (hit) return this.view.choose(hit);
    return this.enqueue(() => this.addPoint(to, removes));
  }

  release(gesture) {
    if (this.#stroke) {
      this.#stroke = null;
      return this.enqueue(() => this.#keepPaint());
    }
    this.stage.showCursor();
    const box = boxBetween(gesture.from, gesture.to);
    if (this.#drawsBox(gesture)) return this.enqueue(() => this.addBox(box));
  }

  abandon() {
    this.stage.showCursor();
    if (this.#stroke) this.enqueue(() => this.draw());
    this.#stroke = null;
  }

  travel(way) {
    return this.enqueue(() => {
      if (way === "undo" && !this.history.can(way)) this.typedLabel = undefined;
      this.history.travel(way);
      return this.draw();
    });
  }

  apply() {
    return this.enqueue(async () => {
      if (this.history.can("undo")) return this.save();
      if (this.typedLabel === undefined) return;
      await this.view.edits.send("label", { object: this.target, label: this.labelToSend });
    });
  }

  close() {
    this.isClosed = true;
    this.paint.hide();
    this.stage.hide();
    this.stage.sketch();
    this.stage.showCursor();
  }

  // Whether the object has an outline on this frame, to which a click can add.
  get hasOutline() {
    const { box, point, mask } = this.history.now;
    return Boolean(box || point || mask || this.stage.objectWith(this.target)?.contours);
  }

  #keepPaint() {
    const centroid = this.stage.objectWith(this.target)?.centroid;
    if (this.paint.isShown) this.history.push({ ...NO_SHAPE, mask: this.paint.mask(), centroid });
  }

  // A finger that moves is scrolling, unless the tool is Box.
  #drawsBox({ hasMoved, isTouch, removes }) {
    return hasMoved && removes === false && (this.mode === "box" || !isTouch) && !this.isBrush;
  }

  get #radius() {
    return (this.view.ui.brushSize.value * this.stage.scale) / 2;
  }
}
