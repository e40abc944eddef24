// Waits for the object to merge `target` with, or to swap it with.

import { History } from "./history.js";

export class PairTool {
  isActive = true;
  canApply = false;
  history = new History(null);

  constructor(view, mode, target) {
    Object.assign(this, { view, mode, target });
  }

  get hint() {
    return this.mode === "merge"
      ? `Click the id that is the same object as ${this.target}: on any frame, or in its lane.`
      : `Click the object that swaps ids with ${this.target}, from the frame on show onwards.`;
  }

  click({ to, isRepeat }) {
    const hit = this.view.stage.objectAt(to);
    if (hit && !isRepeat) return this.choose(hit);
  }

  async choose(id) {
    const { view, mode, target } = this;
    if (id === target) throw new Error(this.hint);
    view.editor.player.stop();
    // The object keeps the id that it had first.
    const [object, other] = mode === "merge" ? [target, id].sort((a, b) => a - b) : [target, id];
    await view.mend({ kind: mode, object, other, frame: view.stage.record.frame });
  }

  async apply() {
    throw new Error(this.hint);
  }

  close() {}
}
