// A lane for each object of a file: where it is present, how confident, and where it was marked.
// Objects that follow each other share a row, so that many fit.

import { fill, fromTemplate, html, mirror, scrollWithin } from "./dom.js";
import { coloured } from "./stage.js";

const MAX_LABELLED = 8; // With more lanes, their names are only ids.
const GAP_PX = 6;

export class Timeline {
  objects = [];
  #data = null;

  // `on.seek` takes a frame, and `on.choose` an object's id.
  constructor(ui, on) {
    Object.assign(this, { ui, on });
    const scrub = (event) => {
      const { left, width } = ui.ruler.getBoundingClientRect();
      const { first, last } = this.#data ?? { first: 0, last: 0 };
      on.seek(first + ((event.clientX - left) / width) * (last - first));
    };
    const scrubs = ({ target }) => ui.laneRows.contains(target) && !target.matches(".name");
    ui.lanes.onpointerdown = (event) => {
      // A finger may be about to scroll.
      if (event.pointerType === "touch" || !scrubs(event)) return;
      event.target.setPointerCapture(event.pointerId);
      scrub(event);
    };
    ui.lanes.onpointermove = (event) =>
      event.pointerType !== "touch" &&
      event.target.hasPointerCapture(event.pointerId) &&
      scrub(event);
    ui.lanes.onclick = (event) => scrubs(event) && scrub(event);
    ui.moreLanes.onclick = () => {
      ui.moreLanes.ariaExpanded = ui.lanes.classList.toggle("tall");
    };
    new ResizeObserver(() => this.#data && this.#arrange()).observe(ui.ruler);
  }

  get markedFrames() {
    return this.objects.flatMap(({ fixed }) => fixed);
  }

  get doubtfulFrames() {
    return this.#data?.doubtful ?? [];
  }

  show(data) {
    const { laneRows, player } = this.ui;
    this.#data = data;
    this.objects = data.objects.map((object) => ({ ...object, span: spanOf(object, data) }));
    player.classList.toggle("crowded", this.objects.length > MAX_LABELLED);
    const make = ({ id }) => {
      const lane = coloured(fromTemplate("lane"), id);
      lane.querySelector("button").onclick = () => this.on.choose(id);
      return lane;
    };
    mirror(laneRows, this.objects, ({ id }) => id, make, this.#fillLane.bind(this));
    this.#arrange();
  }

  showDoubts(frames) {
    if (this.#data) mark(this.ui.doubts, frames, this.#data.first, this.#data.last);
  }

  showSelected(id) {
    for (const lane of this.ui.laneRows.children) {
      const isSelected = lane.dataset.key === String(id);
      if (isSelected === lane.classList.contains("selected")) continue;
      lane.classList.toggle("selected");
      if (isSelected) scrollWithin(this.ui.lanes, lane);
    }
  }

  showPosition(frame, { first, last }) {
    this.ui.timeline.style.setProperty("--position", (frame - first) / (last - first || 1));
  }

  // Each goes into the first row that has room for it and for its name, which stands before it.
  #arrange() {
    const { ruler, laneRows, moreLanes } = this.ui;
    const { first, last } = this.#data;
    const namePx = parseFloat(getComputedStyle(laneRows).getPropertyValue("--names")) + GAP_PX;
    const nameFrames = (namePx * (last - first)) / (ruler.clientWidth || 1);
    const lanes = this.objects.map(({ span }, at) => [...span, laneRows.children[at]]);
    const ends = [];
    for (const [from, to, lane] of lanes.sort(([one], [other]) => one - other)) {
      const free = ends.findIndex((end) => end < from - nameFrames);
      const row = free < 0 ? ends.length : free;
      ends[row] = to;
      lane.style.setProperty("--row", row);
    }
    laneRows.style.setProperty("--rows", ends.length);
    moreLanes.hidden = ends.length < 4 && moreLanes.ariaExpanded !== "true";
  }

  #fillLane(lane, { id, label, presence, confidence, fixed, span: [from, to] }) {
    const { first, last, step } = this.#data;
    const name = label ? `${id} ${label}` : String(id);
    fill(lane, { name: this.objects.length > MAX_LABELLED ? id : name });
    lane.title = name;
    lane.style.left = `${(100 * (from - first)) / (last - first || 1)}%`;
    lane.style.width = `${(100 * (to - from)) / (last - first || 1)}%`;
    // Each bar is centred on its frame.
    const viewBox = [(from - first) / step + 0.5, 0, (to - from) / step || 1, 1];
    lane.querySelector("svg").setAttribute("viewBox", viewBox.join(" "));
    const heights = {
      listed: presence.map((share) => (share === null ? 0 : 0.12)),
      present: presence.map((share) => (share ? 1 : 0)),
      confidence: confidence.map((lowest, bin) => (presence[bin] ? (lowest ?? 0) : 0)),
    };
    for (const [name, values] of Object.entries(heights)) {
      lane.querySelector(`.${name}`).setAttribute("d", bars(values));
    }
    mark(lane.querySelector(".marks"), fixed, from, to);
  }
}

// The frames between which an object is listed or marked.
function spanOf({ presence, fixed }, { first, last, step }) {
  const isListed = (share) => share !== null;
  const bins = [presence.findIndex(isListed), presence.findLastIndex(isListed)];
  const frames = [...bins.filter((bin) => bin >= 0).map((bin) => first + bin * step), ...fixed];
  if (!frames.length) return [first, first];
  const [from, to] = [Math.min(...frames) - step / 2, Math.max(...frames) + step / 2];
  return [Math.max(from, first), Math.min(to, last)];
}

function mark(parent, frames, from, to) {
  const place = (element, frame) => {
    element.style.left = `${(100 * (frame - from)) / (to - from || 1)}%`;
  };
  mirror(parent, [...new Set(frames)], String, () => html("i"), place);
}

// One outline around all bars, so that no seams show between them.
function bars(heights) {
  const steps = heights.map((height, bin) =>
    height === heights[bin - 1] ? "" : `H${bin}V${(1 - height).toFixed(2)}`,
  );
  return `M0,1${steps.join("")}H${heights.length}V1Z`;
}
