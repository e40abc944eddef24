// A lane for each object of a file: where it is present, how confident, and where it was marked.

import { fill, fromTemplate, html, mirror } from "./dom.js";
import { coloured } from "./stage.js";

export class Timeline {
  objects = [];
  #data = null;

  // `on.seek` takes a frame, and `on.select` an object's id.
  constructor(ui, on) {
    Object.assign(this, { ui, on });
    const scrub = (event) => {
      const { left, width } = ui.ruler.getBoundingClientRect();
      const { first, last } = this.#data;
      on.seek(first + ((event.clientX - left) / width) * (last - first));
    };
    ui.lanes.onpointerdown = (event) => {
      // A finger may be about to scroll.
      if (event.pointerType === "touch" || !event.target.closest(".track")) return;
      event.target.setPointerCapture(event.pointerId);
      scrub(event);
    };
    ui.lanes.onpointermove = (event) =>
      event.pointerType !== "touch" &&
      event.target.hasPointerCapture(event.pointerId) &&
      scrub(event);
    ui.lanes.onclick = (event) => event.target.closest(".track") && scrub(event);
  }

  // The frames that "doubtful" and "marked" name, in order.
  framesOf(kind) {
    const frames = kind === "marked" ? this.objects.flatMap((o) => o.fixed) : this.#data?.doubtful;
    return (frames ?? []).toSorted((one, other) => one - other);
  }

  show(data) {
    this.#data = data;
    this.objects = data.objects;
    this.#mark(this.ui.doubts, data.doubtful);
    const make = ({ id }) => {
      const lane = coloured(fromTemplate("lane"), id);
      lane.querySelector("button").onclick = () => this.on.select(id);
      return lane;
    };
    mirror(this.ui.lanes, data.objects, (object) => object.id, make, this.#fillLane.bind(this));
  }

  showSelected(id) {
    for (const lane of this.ui.lanes.children) {
      const isSelected = lane.dataset.key === String(id);
      if (isSelected === lane.classList.contains("selected")) continue;
      lane.classList.toggle("selected");
      if (isSelected) this.ui.lanes.scrollTop = lane.offsetTop - lane.offsetHeight;
    }
  }

  showPosition(frame, { first, last }) {
    this.ui.timeline.style.setProperty("--position", (frame - first) / (last - first || 1));
  }

  #fillLane(lane, { id, label, presence, confidence, fixed }) {
    const { first, last, step } = this.#data;
    fill(lane, { name: label ? `${id} ${label}` : id });
    // From the middle of the first bar, so that each is centred on its frame.
    lane.querySelector("svg").setAttribute("viewBox", `0.5 0 ${(last - first) / step || 1} 1`);
    const heights = {
      listed: presence.map((share) => (share === null ? 0 : 0.12)),
      present: presence.map((share) => (share ? 1 : 0)),
      confidence: confidence.map((lowest, bin) => (presence[bin] ? (lowest ?? 0) : 0)),
    };
    for (const [name, values] of Object.entries(heights)) {
      lane.querySelector(`.${name}`).setAttribute("d", bars(values));
    }
    this.#mark(lane.querySelector(".marks"), fixed);
  }

  #mark(parent, frames) {
    const { first, last } = this.#data;
    const place = (mark, frame) => {
      mark.style.left = `${(100 * (frame - first)) / (last - first || 1)}%`;
    };
    mirror(parent, [...new Set(frames)], String, () => html("i"), place);
  }
}

// One outline around all bars, so that no seams show between them.
function bars(heights) {
  const steps = heights.map((height, bin) =>
    height === heights[bin - 1] ? "" : `H${bin}V${(1 - height).toFixed(2)}`,
  );
  return `M0,1${steps.join("")}H${heights.length}V1Z`;
}
