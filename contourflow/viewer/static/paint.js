// The canvas that the brush paints on. Its mask is a PNG in base64, opaque on the object.

import { html } from "./dom.js";
import { colourOf } from "./stage.js";

const MAX_PIXELS = 4096 * 4096; // Phones refuse a larger canvas.

export class Paint {
  #canvas;
  #context;

  constructor(stage) {
    this.stage = stage;
    this.#canvas = stage.paintCanvas;
    this.#context = this.#canvas.getContext("2d");
  }

  // Shows a mask moved by `shift`, or else the inside of an SVG path, in the object's colour.
  async show(id, { mask, path, shift = [0, 0] }) {
    const image = mask && (await decode(mask));
    const [width, height] = this.stage.record.size;
    const zoom = Math.min(1, Math.sqrt(MAX_PIXELS / (width * height)));
    const [canvas, context] = [this.#canvas, this.#context];
    [canvas.width, canvas.height] = [Math.floor(width * zoom), Math.floor(height * zoom)];
    context.scale(canvas.width / width, canvas.height / height);
    context.fillStyle = context.strokeStyle = colourOf(id);
    context.lineCap = "round";
    if (image) {
      context.drawImage(image, ...shift.map(Math.round), width, height);
      context.globalCompositeOperation = "source-in";
      context.fillRect(0, 0, width, height);
      image.close();
    } else {
      context.fill(new Path2D(path), "evenodd");
    }
    canvas.hidden = false;
  }

  get isShown() {
    return !this.#canvas.hidden;
  }

  hide() {
    this.#canvas.hidden = true;
  }

  stroke([x, y], to, radius, erases) {
    this.#context.globalCompositeOperation = erases ? "destination-out" : "source-over";
    this.#context.lineWidth = 2 * radius;
    // A stroke of no length would leave no mark.
    this.#context.stroke(new Path2D(`M${x + 0.01},${y}L${to}`));
  }

  // The box around the paint, in the frame's pixels.
  get bbox() {
    const { width, height } = this.#canvas;
    const { data } = this.#context.getImageData(0, 0, width, height);
    let [left, top, right, bottom] = [width, height, 0, 0];
    for (let at = 0; at < width * height; at++) {
      if (!data[4 * at + 3]) continue;
      const [x, y] = [at % width, Math.floor(at / width)];
      [left, right] = [Math.min(left, x), Math.max(right, x + 1)];
      [top, bottom] = [Math.min(top, y), y + 1];
    }
    const zoom = width / this.stage.record.size[0];
    return [left, top, right - left, bottom - top].map((each) => each / zoom);
  }

  // Moved by `shift`, in the frame's pixels.
  mask(shift = [0, 0]) {
    const { width, height } = this.#canvas;
    const zoom = width / this.stage.record.size[0];
    const moved = html("canvas", { width, height });
    moved.getContext("2d").drawImage(this.#canvas, ...shift.map((by) => Math.round(by * zoom)));
    return moved.toDataURL().split(",")[1];
  }
}

function decode(mask) {
  const bytes = Uint8Array.from(atob(mask), (character) => character.charCodeAt(0));
  return createImageBitmap(new Blob([bytes]));
}
