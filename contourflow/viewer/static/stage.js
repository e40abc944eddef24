// The picture, and all that is drawn on it. Coordinates are the frame's, at any size on screen.

import { byId, clamp, mirror, ring, setText, svg } from "./dom.js";

export const outlineOf = (object) => (object?.contours ?? []).map(ring).join("");
export const percent = (share) => `${Math.round(100 * share)}%`;

export class Stage {
  element = byId("stage");
  record = null; // Of the picture on show.
  colours = ["#fff"];
  selected = null;
  hidden = null; // The id of an object that a tool draws itself.
  #screen = byId("picture").getContext("bitmaprenderer");
  #places = [];

  colourOf(id) {
    return this.colours[(id - 1) % this.colours.length];
  }

  show(record, bitmap) {
    const resized = String(record.size) !== String(this.record?.size);
    this.record = record;
    if (resized) {
      const [width, height] = record.size;
      this.element.style.setProperty("--aspect", width / height);
      byId("drawing").setAttribute("viewBox", `0 0 ${width} ${height}`);
      Object.assign(byId("picture"), { width: bitmap.width, height: bitmap.height });
      this.showPlaces(this.#places);
    }
    this.#screen.transferFromImageBitmap(bitmap);
    if (this.element.dataset.frame !== String(record.frame)) byId("promised").replaceChildren();
    this.element.dataset.frame = record.frame;
    this.drawObjects();
  }

  clear() {
    this.record = this.selected = null;
    this.#screen.transferFromImageBitmap(null);
    delete this.element.dataset.frame;
    byId("promised").replaceChildren();
    this.drawObjects();
    this.showPlaces([]);
  }

  drawObjects() {
    const shown = (this.record?.objects ?? []).filter((o) => o.contours && o.id !== this.hidden);
    const idOf = (object) => object.id;
    const coloured = (element, object) => {
      element.style.setProperty("--colour", this.colourOf(object.id));
      return element;
    };
    mirror(
      byId("outlines"),
      shown,
      idOf,
      (o) => coloured(svg("path"), o),
      (path, object) => {
        path.setAttribute("d", outlineOf(object));
        path.setAttribute(
          "class",
          object.status + (object.id === this.selected ? " selected" : ""),
        );
      },
    );
    mirror(
      byId("object-tags"),
      shown,
      idOf,
      (o) => coloured(makeTag(), o),
      (tag, object) => {
        const doubt = object.status === "tracked" ? "" : ` ${object.status}`;
        const [x, y, width] = object.bbox;
        this.#pin(tag, `${object.id}${doubt} · ${percent(object.confidence)}`, [x + width / 2, y]);
      },
    );
  }

  showPlaces(places) {
    this.#places = places;
    const shown = this.record ? places : [];
    const cornersOf = (place) => place.polygon ?? place.points;
    const keyOf = (place) => `${place.kind} ${place.name}`;
    mirror(
      byId("places"),
      shown,
      keyOf,
      () => svg("path"),
      (path, place) => {
        path.setAttribute(
          "d",
          ring(cornersOf(place)) + (place.points ? arrowhead(place.points) : ""),
        );
      },
    );
    mirror(byId("place-tags"), shown, keyOf, makeTag, (tag, place) => {
      this.#pin(
        tag,
        place.name,
        cornersOf(place).reduce((a, b) => (b[1] < a[1] ? b : a)),
      );
    });
  }

  // What a tool is in the middle of: paths as [outline, class].
  sketch(...paths) {
    byId("sketch").replaceChildren(
      ...paths.map(([d, kind = ""]) => svg("path", { d, class: kind })),
    );
  }

  // Stands in for an object until the next frame brings its outline.
  promise(id, d, kind) {
    const path = svg("path", { d, class: kind });
    path.style.setProperty("--colour", this.colourOf(id));
    byId("promised").append(path);
  }

  pointOf(event) {
    const box = this.element.getBoundingClientRect();
    const shares = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
    return shares.map((share, axis) => {
      const side = this.record.size[axis];
      return clamp(Math.round(10 * share * side) / 10, 0, side - 0.1);
    });
  }

  // Frame pixels to one pixel of the screen.
  get scale() {
    return this.record.size[0] / this.element.clientWidth;
  }

  isNear(one, other, reachOnScreen) {
    return Math.hypot(one[0] - other[0], one[1] - other[1]) <= reachOnScreen * this.scale;
  }

  objectAt([x, y]) {
    const hit = [...byId("outlines").children].find((p) => p.isPointInFill(new DOMPoint(x, y)));
    return hit ? Number(hit.dataset.key) : null;
  }

  #pin(tag, text, [x, y]) {
    const [width, height] = this.record.size;
    setText(tag, text);
    // Shifted by the same share of its own width, a tag never leaves the picture.
    const across = clamp((100 * x) / width, 0, 100);
    tag.style.left = `${across}%`;
    tag.style.transform = `translateX(${-across}%)`;
    tag.style.top = `clamp(0px, ${(100 * y) / height}% - 23px, 100% - 20px)`;
  }
}

function makeTag() {
  return Object.assign(document.createElement("span"), { className: "tag" });
}

// Left and right are as seen along a line, so its direction has to show.
function arrowhead([[x0, y0], [x1, y1]]) {
  const [dx, dy] = [(x1 - x0) / 20, (y1 - y0) / 20];
  return ring([
    [x1, y1],
    [x1 - dx - dy / 2, y1 - dy + dx / 2],
    [x1 - dx + dy / 2, y1 - dy - dx / 2],
  ]);
}
