// A file's doubtful moments, worst first, each with the fix that is most likely.

import { fill, fromTemplate, mirror, percent, reporting, sentence } from "./dom.js";
import { Fetcher } from "./fetcher.js";
import { coloured } from "./stage.js";

const FIXES = { merge: "Merge", swap: "Swap", split: "Split", erase: "Remove" };

export class DoubtList {
  doubts = [];
  #foundFor = null; // The revision of the edits. After another edit, ids may mean other objects.
  #fetcher = new Fetcher(() => this.#fetch());

  constructor(view, onChange) {
    Object.assign(this, { view, onChange });
  }

  showStatus({ file, state }) {
    this.view.ui.doubtCard.hidden = !file.editable;
    const isTracking = ["tracking", "hindsight"].includes(file.task);
    if (!isTracking && file.editable) this.#fetcher.want(file.revision);
    const isLater = isTracking || state === "waiting" || this.#foundFor === null;
    this.view.ui.doubtList.dataset.empty = isLater ? "Listed once tracking is done." : "None.";
    this.#show();
  }

  async #fetch() {
    const { revision } = this.view.status.history;
    this.doubts = await this.view.link.ask("doubts");
    this.#foundFor = revision;
    this.#show();
    this.onChange();
  }

  #show() {
    const { view } = this;
    const isCurrent = this.#foundFor === view.status.history?.revision;
    mirror(view.ui.doubtList, this.doubts, JSON.stringify, this.#makeRow.bind(this), (row) => {
      row.querySelector("[data-do=fix]").disabled = !isCurrent || !view.tool;
    });
  }

  #makeRow({ frame, ids, doubt, reason, fix }) {
    const { view } = this;
    const row = coloured(fromTemplate("doubt-row"), ids[0]);
    const when = `frame ${frame} · doubt ${percent(doubt)}`;
    fill(row, { words: sentence(reason), when });
    const visit = async () => {
      await view.editor.seek(frame);
      view.select(ids.findLast((id) => view.stage.objectWith(id)) ?? ids[0], ids);
      view.ui.window.scrollIntoView({ block: "nearest" });
    };
    const [place, button] = row.querySelectorAll("button");
    place.onclick = reporting(visit);
    Object.assign(button, { hidden: !fix, textContent: FIXES[fix?.kind] });
    button.onclick = reporting(async () => {
      await view.editor.seek(frame);
      await view.mend(fix);
    });
    return row;
  }
}
