// Paints an object's outline afresh, or a new object's if there is no `target`.

import { byId } from "./dom.js";
import { outlineOf } from "./stage.js";

const LONGEST_SIDE_PX = 1920;

export class Brush {
  name = "brush";
  cancellable = true;
  freezes = false; // From the first stroke on the picture stands still, though a feed runs on.
  #canvas = byId("paint");
  #paint = this.#canvas.getContext("2d");
  #last = null;

  constructor(page, target) {
    Object.assign(this, { page, target });
    this.hint = target
      ? `Paint what belongs to object ${target}, erase what does not, and apply.`
      : "Paint a new object, and apply. To mend one instead, press Correct beside it.";
    this.#canvas.hidden = byId("brush-options").hidden = false;
    byId("erase").setAttribute("aria-pressed", false);
    page.stage.hidden = target;
    page.stage.drawObjects();
    page.hold();
    this.onPicture();
  }

  onPicture() {
    const { stage } = this.page;
    const [width, height] = stage.record.size;
    const zoom = Math.min(1, LONGEST_SIDE_PX / Math.max(width, height));
    Object.assign(this.#canvas, {
      width: Math.round(width * zoom),
      height: Math.round(height * zoom),
    });
    this.#paint.scale(this.#canvas.width / width, this.#canvas.height / height);
    this.#paint.fillStyle = this.#paint.strokeStyle = this.target
      ? stage.colourOf(this.target)
      : "#fff";
    this.#paint.lineCap = "round";
    this.#paint.fill(new Path2D(outlineOf(this.#objectIn(stage.record))), "evenodd");
  }

  down(point, event) {
    this.freezes = true;
    const erases = event.shiftKey !== (byId("erase").getAttribute("aria-pressed") === "true");
    this.#paint.globalCompositeOperation = erases ? "destination-out" : "source-over";
    this.#last = [point[0] + 0.01, point[1]]; // A stroke of no length would leave no mark.
    this.move(point);
  }

  move(point) {
    const radius = (byId("brush-size").value * this.page.stage.scale) / 2;
    const arc = (across) => `a${radius},${radius} 0 0 0 ${across},0`;
    this.page.stage.sketch([`M${point}m${-radius},0${arc(2 * radius)}${arc(-2 * radius)}`, "ring"]);
    if (!this.#last) return;
    this.#paint.lineWidth = 2 * radius;
    this.#paint.stroke(new Path2D(`M${this.#last}L${point}`));
    this.#last = point;
  }

  up() {
    this.#last = null;
  }

  abandon() {
    this.up();
  }

  async apply() {
    const { page } = this;
    const { width, height } = this.#canvas;
    const { size } = page.stage.record;
    // The object may have moved on while the picture stood still: the paint follows it.
    const [then, now] = [page.stage.record, page.latest].map((r) => this.#objectIn(r)?.centroid);
    const shift = [0, 1].map((axis) =>
      then && now ? ((now[axis] - then[axis]) * width) / size[0] : 0,
    );
    const moved = Object.assign(document.createElement("canvas"), { width, height });
    moved.getContext("2d").drawImage(this.#canvas, ...shift);
    await page.start(this.target, { mask: moved.toDataURL().split(",")[1], size });
    page.finish(this);
  }

  close() {
    const { stage } = this.page;
    this.#canvas.hidden = byId("brush-options").hidden = true;
    stage.hidden = null;
    stage.sketch();
    stage.drawObjects();
    this.page.release();
  }

  #objectIn(record) {
    return record.objects.find((object) => object.id === this.target);
  }
}
