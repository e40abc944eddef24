// What the pointer does on the picture. A tool has a `hint`, and any of down, move, up, abandon,
// apply and close. `page` gives it the stage, the link, and `finish` to go back to picking.

import { byId, ring } from "./dom.js";

const CLICK_REACH_PX = 6;
const CORNER_REACH_PX = 14;
const dot = (point) => [`M${point}h0`, "dot"];
const rectangle = ([x0, y0], [x1, y1]) =>
  ring([
    [x0, y0],
    [x1, y0],
    [x1, y1],
    [x0, y1],
  ]);

// Starts an object; with `target`, says where that object is.
export class Pick {
  name = "pick";
  #from = null;

  constructor(page, target = null) {
    Object.assign(this, { page, target, cancellable: target !== null });
    this.hint = target
      ? `Drag a box around object ${target}, or click it. It keeps its number.`
      : "Click an object to follow it, or drag a box around it.";
  }

  down(point) {
    this.#from = point;
    this.page.hold();
  }

  move(point) {
    if (this.#from) this.page.stage.sketch([rectangle(this.#from, point)]);
  }

  async up(to) {
    const [from, { page, target }] = [this.#from, this];
    if (!from) return;
    this.#from = null;
    page.stage.sketch();
    const isClick = page.stage.isNear(from, to, CLICK_REACH_PX);
    const hit = isClick && !target && page.stage.objectAt(to);
    if (hit) {
      page.select(hit === page.stage.selected ? null : hit);
      return page.release();
    }
    const corner = [0, 1].map((axis) => Math.min(from[axis], to[axis]));
    const sides = [0, 1].map((axis) => Math.abs(from[axis] - to[axis]));
    const shape = isClick ? { point: to } : { box: [...corner, ...sides] };
    const started = page.start(target, shape, ...(isClick ? dot(to) : [rectangle(from, to), ""]));
    page.release();
    await started;
    if (target) page.finish(this);
  }

  abandon() {
    if (this.#from) this.page.release();
    this.#from = null;
    this.page.stage.sketch();
  }

  close() {
    this.abandon();
  }
}

// Draws a zone corner by corner, or a line from end to end.
export class Place {
  cancellable = true;
  #corners = [];

  constructor(page, name) {
    Object.assign(this, { page, name, isLine: name === "line" });
    this.hint = this.isLine
      ? "Drag from one end of the line to the other, name it, and apply."
      : "Click the zone’s corners in order, name it, and apply. Backspace takes a corner back.";
    let number = 1;
    while (page.places.some((place) => place.name === `${name} ${number}`)) number++;
    Object.assign(byId("place-name"), { value: `${name} ${number}`, hidden: false });
  }

  down(point) {
    if (this.isLine && this.#corners.length !== 1) this.#corners = [point];
  }

  move(point) {
    this.#draw(this.isLine && this.#corners.length === 2 ? [] : [point]);
  }

  up(point) {
    const isAt = (corner) => corner && this.page.stage.isNear(corner, point, CORNER_REACH_PX);
    if (this.#corners.length >= 3 && isAt(this.#corners[0])) return this.apply();
    if (!isAt(this.#corners.at(-1))) this.#corners.push(point);
    this.#draw([]);
  }

  undo() {
    this.#corners.pop();
    this.#draw([]);
  }

  async apply() {
    if (this.#corners.length < (this.isLine ? 2 : 3)) throw new Error(this.hint);
    const place = {
      name: byId("place-name").value,
      [this.isLine ? "points" : "polygon"]: this.#corners,
    };
    await this.page.link.ask("add-place", { kind: `${this.name}s`, place });
    this.page.finish(this);
  }

  close() {
    byId("place-name").hidden = true;
    this.page.stage.sketch();
  }

  #draw(loose) {
    const corners = this.#corners;
    this.page.stage.sketch(
      ...(corners.length ? [[ring([...corners, ...loose])]] : []),
      ...corners.map(dot),
    );
  }
}
