// Draws a zone, a line or an ignored region, or edits `target`, which is one of `zonesIn`.

import { History } from "./history.js";
import { ShapeTool } from "./shape-tool.js";
import { nearestOnSegment } from "./shapes.js";
import { zonesIn } from "./totals.js";
import { formOf, listenToZoneForm, showZoneForm, tableOf } from "./zone-form.js";

const NOUNS = { zones: "zone", lines: "line", ignore: "region" };

export class ZoneTool extends ShapeTool {
  constructor(view, mode, target = null, history = null) {
    super(view, mode, target, history, mode === "lines" ? 2 : 3);
    this.noun = NOUNS[mode];
    const taken = zonesIn(view.status).map(({ table }) => table.name);
    let number = 1;
    while (taken.includes(`${this.noun} ${number}`)) number++;
    const form = formOf(target?.table ?? { name: `${this.noun} ${number}` });
    this.history ??= new History({ corners: target?.corners ?? [], form });
    listenToZoneForm(view.ui, (field, text) => this.type(field, { [field]: text }));
    this.stage.hide({ zone: target });
    this.draw();
  }

  get hint() {
    if (this.isLine && this.isComplete) return "Drag its ends or the whole, and apply.";
    if (this.isLine) return "Drag from one end of the line to the other.";
    if (this.isComplete) return "Drag a corner or the whole, or click to add a corner.";
    const what = this.mode === "zones" ? "the zone" : "a region in which no object should start";
    return `Click the corners of ${what}, in order.`;
  }

  // While a zone is first drawn, corners go at the end. Otherwise they go on the nearest edge.
  placeFor(point, reach) {
    const now = this.corners;
    if (!this.isComplete) return now.length;
    const gaps = now.map((corner, at) => {
      const [x, y] = nearestOnSegment(point, corner, now[(at + 1) % now.length]);
      return Math.hypot(x - point[0], y - point[1]) / this.stage.scale;
    });
    const least = Math.min(...gaps);
    return this.target || least <= reach ? gaps.indexOf(least) + 1 : now.length;
  }

  showForm() {
    showZoneForm(this.view.ui, this.mode, this.history.now);
  }

  save() {
    const [old, { form }] = [this.target?.table, this.history.now];
    const table = tableOf(this.mode, { corners: this.cornersToSend, form }, old);
    return this.view.edits.changeZone(this.mode, old, table);
  }

  close() {
    showZoneForm(this.view.ui, null);
    super.close();
  }
}
