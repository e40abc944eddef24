// The result folder's card, and the dialog of downloads.

import { fill, fromTemplate, html, mirror, reporting, sentence, setText } from "./dom.js";
import { isWhole } from "./totals.js";

// By kind: a name, what it holds, and whether it needs the frames of a file.
const DOWNLOADS = {
  overlay: ["Overlay", "The video with outlines and counts. MP4.", true],
  cutout: ["Cut-out", "The objects on a transparent background. PNG images in a ZIP.", true],
  alpha: ["Cut-out video", "The objects with soft transparent edges.", true],
  masks: ["Masks", "An image for each frame, with ids as values. PNG images in a ZIP.", false],
  csv: ["CSV", "Each object’s box, centre and area on each frame.", false],
  counts: ["Counts", "Entries and crossings by zone, line and label. CSV.", false],
  objects: ["Objects", "A row for each object, with its times, distance and zones. CSV.", false],
  movements: ["Movements", "Counts from each line or zone to each other. CSV.", false],
  coco: ["COCO", "Outlines as annotations. JSON.", false],
  mot: ["MOTChallenge", "Boxes as text, for tracking benchmarks.", false],
  cvat: ["CVAT", "Boxes with labels, to import as MOT 1.1. ZIP.", false],
  report: ["Report", "Paths, areas and confidence on one page. HTML.", false],
  events: ["Events", "Every event. JSON Lines.", false],
  records: ["Records", "Everything about each frame. JSON Lines.", false],
};
const NEED_OVERLAY = ["overlay", "report"];

export class Results {
  #preparing = new Set();

  constructor(view) {
    this.view = view;
    const { ui, link } = view;
    ui.download.onclick = reporting(() => this.#open());
    ui.pause.onclick = reporting(async () => {
      await link.ask(view.status.state === "paused" ? "play" : "pause");
      await link.refresh();
    });
  }

  show({ state, file, folder, source }) {
    const { ui } = this.view;
    const isBusy = Boolean(file) && ["running", "paused"].includes(state);
    const isReady = source.live ? state === "running" : isWhole({ file, state });
    setText(ui.folder, folder ?? "");
    ui.download.disabled = !isReady;
    ui.download.title = isReady ? "" : "When tracking has finished";
    ui.download.classList.toggle("primary", state === "finished");
    ui.pause.hidden = ui.progress.hidden = !isBusy;
    ui.progress.value = file?.progress ?? 0;
    setText(ui.pause, state === "paused" ? "Resume tracking" : "Pause tracking");
  }

  async #open() {
    const { ui, link, editor } = this.view;
    const available = await link.ask("downloads");
    if (!available.length) throw new Error("The result folder is on another machine.");
    const kinds = Object.keys(DOWNLOADS).filter(
      (kind) => available.includes(kind) && (editor || !DOWNLOADS[kind][2]),
    );
    mirror(ui.downloadList, kinds, String, (kind) => this.#makeRow(kind));
    ui.downloads.showModal();
  }

  #makeRow(kind) {
    const { link } = this.view;
    const row = fromTemplate("download-row");
    const [name, about] = DOWNLOADS[kind];
    const show = (state, text) => {
      row.dataset.state = state;
      fill(row, { name, about: text });
    };
    show("", about);
    row.querySelector("button").onclick = async () => {
      if (this.#preparing.has(kind)) return;
      this.#preparing.add(kind);
      show("busy", "Preparing…");
      try {
        if (NEED_OVERLAY.includes(kind) && this.view.status.file?.task === "overlay") {
          throw new Error("The overlay is still being drawn. Try again when it is finished.");
        }
        await link.ask("prepare", { kind });
        html("a", { href: link.addressOf("download", { kind }), download: "" }).click();
        show("", about);
      } catch (error) {
        show("failed", sentence(error.message));
      }
      this.#preparing.delete(kind);
    };
    return row;
  }
}
