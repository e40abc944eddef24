// All streams side by side, each with its image, state and totals.

import { counted, fill, fromTemplate, mirror, setText } from "./dom.js";
import { Link } from "./link.js";
import { Stage } from "./stage.js";
import { showState, stateOf, unlabelledIn } from "./state.js";
import { summaryOf, totalsIn, zonesIn } from "./totals.js";

export class Grid {
  #tiles = new Map();

  constructor(ui, streams) {
    this.ui = ui;
    ui.state.hidden = ui.help.hidden = true;
    this.show(streams);
  }

  // The tiles of the streams that stay keep their images.
  show(streams) {
    for (const [stream, tile] of this.#tiles) if (!streams.includes(stream)) tile.link.close();
    const tileOf = (stream) => this.#tiles.get(stream) ?? new Tile(stream, () => this.#count());
    this.#tiles = new Map(streams.map((stream) => [stream, tileOf(stream)]));
    mirror(this.ui.grid, streams, String, (stream) => this.#tiles.get(stream).element);
    this.#count();
  }

  close() {
    for (const tile of this.#tiles.values()) tile.link.close();
  }

  #count() {
    const { grid, figures } = this.ui;
    const troubled = grid.querySelectorAll("[data-mood=bad]").length;
    const words = troubled ? `${troubled} with a problem` : counted(this.#tiles.size, "stream");
    setText(figures, words);
    figures.classList.toggle("warning", troubled > 0);
  }
}

class Tile {
  element = fromTemplate("tile");
  #stage = new Stage(this.element.querySelector(".stage"));
  #status = null;

  constructor(stream, onState) {
    this.onState = onState;
    this.element.href = `#${stream}`;
    fill(this.element, { name: stream });
    this.link = new Link(stream, {
      status: (status) => this.#showStatus(status),
      lost: () => this.#showState("link"),
    });
    this.link.watch((picture) => this.#stage.show(picture), { small: true });
    this.#showState(null);
  }

  #showStatus(status) {
    if (!status.state) return this.#showState("tracker");
    this.#status = status;
    this.#showState(null);
    const [zones, counts] = [zonesIn(status), totalsIn(status)];
    this.#stage.showZones(zones, counts);
    const places = zones.filter(({ kind }) => kind !== "ignore");
    const summaries = places.map((zone) => `${zone.table.name}: ${summaryOf(zone, counts)}`);
    const totals = [counted(status.objects.length, "object"), ...summaries].join(" · ");
    fill(this.element, { totals, warning: unlabelledIn(status) });
  }

  #showState(outage) {
    showState(stateOf(this.#status, outage), this.element);
    this.onState();
  }
}
