// Marks an object on a feed. A click or a box applies at once, since the scene does not wait.

import { ObjectTool } from "./object-tool.js";
import { outlineOf } from "./shapes.js";

export class FeedTool extends ObjectTool {
  // Under the brush the picture stands still, though the feed runs on.
  get freezes() {
    return this.paint.isShown;
  }

  get hint() {
    const id = this.target ?? (this.isBrush ? this.stage.selected : null);
    const whose = id ? `object ${id}` : "a new object";
    return {
      pick: id
        ? `Click a part to add to ${whose}, or drag a new box around it.`
        : "Click an object to follow it, or drag a box around it.",
      exclude: "Click a part that does not belong to the object.",
      box: `Drag a box around ${whose}.`,
      brush: `Paint what belongs to ${whose}, and apply.`,
      erase: "Erase what does not belong to the object, and apply.",
    }[this.mode];
  }

  addPoint(point, removes) {
    if (!this.hasOutline) return removes || this.#send({ point });
    return this.#send({ [removes ? "exclude" : "include"]: [point] }, "refine");
  }

  addBox(box) {
    return this.#send({ box });
  }

  async preparePaint() {
    await this.paint.show(this.colourId, { path: outlineOf(this.stage.objectWith(this.target)) });
    this.stage.hide({ id: this.target });
  }

  draw() {
    const { mask, centroid } = this.history.now;
    this.stage.hide({ id: mask && this.target });
    if (!mask) return this.paint.hide();
    const shift = this.#shiftSince(centroid, this.stage.record);
    return this.paint.show(this.colourId, { mask, shift });
  }

  save() {
    const shift = this.#shiftSince(this.stage.objectWith(this.target)?.centroid, this.view.latest);
    return this.#send({ mask: this.paint.mask(shift), size: this.stage.record.size });
  }

  // The object may have moved on since it was painted: the paint follows it.
  #shiftSince(then, { objects }) {
    const now = objects.find(({ id }) => id === this.target)?.centroid;
    return [0, 1].map((axis) => (then && now ? now[axis] - then[axis] : 0));
  }

  async #send(shape, command = this.target ? "correct" : "add") {
    await this.view.refuseOldPicture();
    if (this.paint.isShown && !shape.mask) throw new Error("Apply or cancel the paint first.");
    await this.view.edits.send(command, { object: this.target, label: this.labelToSend, ...shape });
    // After a new object the tool stays, since the next click may be waiting in it.
    if (command === "correct") this.view.finish(this);
  }
}
