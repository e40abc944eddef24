// The stream's scale or ground: its card, and its grid on the picture.

import { counted, reporting, setText } from "./dom.js";
import { Fetcher } from "./fetcher.js";
import { GroundTool } from "./ground-tool.js";

export class Units {
  calibration = null; // As { kind, table }, in the scene's pixels.
  #grid = null;
  #fetcher = new Fetcher(() => this.#fetch(), 0);

  constructor(view) {
    this.view = view;
    const { ui } = view;
    for (const kind of ["scale", "ground"]) {
      ui[kind].onclick = reporting(async () => {
        await this.#fetcher.idle;
        const table = this.calibration?.kind === kind ? this.calibration.table : null;
        if (view.tool.mode !== kind) await view.open(() => new GroundTool(view, kind, table));
      });
    }
    ui.noUnits.onclick = reporting(() => this.save(null));
    ui.showGrid.oninput = () => this.show();
  }

  showStatus({ history, size, view }) {
    if (history && size) this.#fetcher.want(JSON.stringify([history.revision, size, view?.scene]));
  }

  gridOf(calibration) {
    return this.view.link.ask("grid", { calibration, size: this.view.status.size });
  }

  async save(calibration) {
    const { ui, edits, status } = this.view;
    await edits.send("calibrate", { calibration, size: status.size });
    ui.showGrid.checked = true;
    await this.#fetcher.idle;
  }

  show() {
    const { ui, stage, tool } = this.view;
    const { kind, table } = this.calibration ?? {};
    const by = kind === "scale" ? `${table.metres} m` : counted(table?.pixels.length, "point");
    const words = kind ? `By the ${kind}, from ${by}.` : "Not set: distances are in pixels.";
    setText(ui.units, words);
    setText(ui.gridStep, `Grid of ${this.#grid?.step} m`);
    ui.noUnits.hidden = ui.showGrid.parentElement.hidden = !kind;
    if (tool instanceof GroundTool && !tool.isClosed) return; // It shows a grid of its own.
    stage.showGrid(ui.showGrid.checked ? this.#grid : null);
  }

  async #fetch() {
    const { link, status } = this.view;
    const found = await link.ask("calibration", { size: status.size });
    [this.calibration, this.#grid] = [found, found && (await this.gridOf(found))];
    this.show();
    this.view.showZones();
  }
}
