// Marks an object on one frame of a file. Each step shows its outline, and Apply saves it.

import { toast } from "./dom.js";
import { History } from "./history.js";
import { NO_SHAPE, ObjectTool } from "./object-tool.js";
import { dot, outlineOf, overlap, rectangle } from "./shapes.js";

const SAME_OBJECT_OVERLAP = 0.7;

export class FileTool extends ObjectTool {
  get hint() {
    const whose = this.target ? `object ${this.target}` : "the new object";
    if (this.isBrush) {
      const id = this.subject;
      if (this.mode === "erase" && !id && !this.isActive) return "Erase a part of an object.";
      const verb = this.mode === "brush" ? "Paint what belongs" : "Erase what does not belong";
      return `${verb} to ${id ? `object ${id}` : "a new object"}, and apply.`;
    }
    if (this.mode === "exclude") return "Click a part that does not belong to the object.";
    if (this.mode === "box") return `Drag a box around ${whose}.`;
    if (!this.isActive) return "On any frame, click an object or drag a box around it.";
    if (!this.hasOutline && this.target) return `Click ${whose}, or drag a box around it.`;
    if (this.candidates.count > 1) return "Try the other sizes, or click parts to add. Then apply.";
    return `Click parts to add to ${whose}, or take some away with Exclude. Then apply.`;
  }

  get candidates() {
    const { candidates = [], candidate = 0 } = this.history.now;
    return { count: candidates.length, chosen: candidate };
  }

  addPoint(point, removes) {
    const { now } = this.history;
    if (this.hasOutline) {
      const key = removes ? "exclude" : "include";
      return this.#preview({ ...now, [key]: [...now[key], point] });
    }
    if (removes) throw new Error("Click the object first, and then what does not belong to it.");
    return this.#preview({ ...NO_SHAPE, point });
  }

  // A box somewhere else than the new object is around another one, so the first is applied.
  async addBox(box) {
    const { candidates, candidate } = this.history.now;
    const bbox = this.paint.isShown ? this.paint.bbox : candidates?.[candidate].bbox;
    if (bbox && !this.target && overlap(bbox, box) < SAME_OBJECT_OVERLAP) {
      await this.save();
      this.history = new History(NO_SHAPE);
    }
    const replaces = this.history.can("undo");
    await this.#preview({ ...NO_SHAPE, box });
    if (replaces) toast("This box replaces the last outline. Undo brings that back.", "status");
  }

  nextCandidate() {
    return this.enqueue(() => {
      const { count, chosen } = this.candidates;
      this.history.push({ ...this.history.now, candidate: (chosen + 1) % count });
      return this.draw();
    });
  }

  // An outline that no click has changed comes as its stored mask, so that it stays exact.
  async preparePaint() {
    const { candidates, candidate = 0 } = this.history.now;
    const isStored = !candidates && this.hasOutline;
    const request = { frame: this.stage.record.frame, object: this.target };
    const mask = isStored && (await this.view.link.ask("mask", request));
    if (this.isClosed) return;
    await this.paint.show(this.colourId, { mask, path: outlineOf(candidates?.[candidate]) });
    this.stage.hide({ id: this.target });
    this.stage.sketch();
  }

  async draw() {
    if (this.isClosed) return;
    const state = this.history.now;
    if (state.mask && !state.candidates) await this.paint.show(this.colourId, state);
    else this.paint.hide();
    this.stage.hide({ id: this.history.can("undo") ? this.target : null });
    this.#sketch(state);
  }

  async save() {
    const { now } = this.history;
    const request = { ...this.#request(now), candidate: now.candidate, label: this.labelToSend };
    const id = await this.view.edits.send("edit", request);
    if (this.target) this.view.select(id);
  }

  async #preview(shape) {
    this.#sketch(shape);
    this.stage.element.classList.add("busy");
    try {
      const candidates = await this.view.link.ask("outline", this.#request(shape));
      this.history.push({ ...shape, candidates, candidate: 0 });
    } finally {
      this.stage.element.classList.remove("busy");
      await this.draw();
    }
  }

  #request({ box, point, mask, include, exclude }) {
    const { frame, size } = this.stage.record;
    return { frame, object: this.target, box, point, mask, size, include, exclude };
  }

  #sketch({ box, point, include, exclude, candidates, candidate = 0 }) {
    const marks = (points, kind) =>
      points.flatMap((each) => [
        [dot(each), "dot rim"],
        [dot(each), `dot ${kind}`],
      ]);
    const paths = [
      ...(candidates ? [[outlineOf(candidates[candidate]), "preview"]] : []),
      ...(box ? [[rectangle(box), "box"]] : []),
      ...marks(point ? [point, ...include] : include, "include"),
      ...marks(exclude, "exclude"),
    ];
    this.stage.sketch(paths, this.colourId);
  }
}
