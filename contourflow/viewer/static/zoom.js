// Magnifies the picture within its window, which then scrolls.

import { clamp, setText } from "./dom.js";

const STEP = 1.5;
const MAX_ZOOM = 12;
const WHEEL_PER_STEP = 100;

export class Zoom {
  #factor = 1;

  constructor(ui) {
    this.ui = ui;
    ui.zoomIn.onclick = () => this.by(1);
    ui.zoomOut.onclick = () => this.by(-1);
    ui.zoomReset.onclick = () => this.reset();
    // A pinch on a touchpad comes as Ctrl with the wheel.
    const onWheel = (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.by(clamp(-event.deltaY / WHEEL_PER_STEP, -1, 1), [event.clientX, event.clientY]);
    };
    ui.window.addEventListener("wheel", onWheel, { passive: false });
  }

  reset() {
    this.by(-Infinity);
  }

  // What lies under the screen's point `fixed` stays there.
  by(steps, fixed = middleOf(this.ui.window)) {
    const { stage, window: frame, zoomReset } = this.ui;
    const before = stage.getBoundingClientRect();
    this.#factor = clamp(this.#factor * STEP ** steps, 1, MAX_ZOOM);
    stage.style.setProperty("--zoom", this.#factor);
    frame.classList.toggle("zoomed", this.#factor > 1);
    setText(zoomReset, this.#factor > 1 ? `${this.#factor.toFixed(1)}×` : "Fit");
    const after = stage.getBoundingClientRect();
    const growth = after.width / before.width;
    frame.scrollBy(
      after.left + (fixed[0] - before.left) * growth - fixed[0],
      after.top + (fixed[1] - before.top) * growth - fixed[1],
    );
  }
}

function middleOf(element) {
  const { left, top, width, height } = element.getBoundingClientRect();
  return [left + width / 2, top + height / 2];
}
