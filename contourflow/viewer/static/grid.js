// All streams side by side, each with its image, state and totals.

import { counted, fill, fromTemplate, setText } from "./dom.js";
import { Link } from "./link.js";
import { Stage } from "./stage.js";
import { showState, stateOf, unlabelledIn } from "./state.js";
import { summaryOf, totalsIn, zonesIn } from "./totals.js";

export class Grid {
  constructor(ui, streams) {
    const count = () => {
      const troubled = ui.grid.querySelectorAll("[data-mood=bad]").length;
      const words = troubled ? `${troubled} with a problem` : `${streams.length} streams`;
      setText(ui.figures, words);
      ui.figures.classList.toggle("warning", troubled > 0);
    };
    this.tiles = streams.map((stream) => new Tile(ui.grid, stream, count));
    ui.state.hidden = ui.help.hidden = true;
  }

  close() {
    for (const tile of this.tiles) tile.link.close();
  }
}

class Tile {
  #element = fromTemplate("tile");
  #stage = new Stage(this.#element.querySelector(".stage"));
  #status = null;

  constructor(parent, stream, onState) {
    this.onState = onState;
    this.#element.href = `#${stream}`;
    fill(this.#element, { name: stream });
    parent.append(this.#element);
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
    fill(this.#element, { totals, warning: unlabelledIn(status) });
  }

  #showState(outage) {
    showState(stateOf(this.#status, outage), this.#element);
    this.onState();
  }
}
