// The list of objects on the frame on show, and the buttons that act on the selected one.

import { fill, fromTemplate, mirror, percent, reporting, scrollWithin, setText } from "./dom.js";
import { PairTool } from "./pair-tool.js";
import { coloured, isDoubted, isUnconfirmed } from "./stage.js";

const MAX_ABSENT = 8; // With more objects in a file, the timeline is the place to choose one.
const ROW_PX = 38; // As in panels.css, with the gap.
const TAGS_HIDDEN = "tags hidden";

// Each takes the stream's view, the object's id and the frame on show.
const ACTIONS = {
  correct: (view, id) => view.correct(id),
  merge: (view, id) => view.open(() => new PairTool(view, "merge", id)),
  swap: (view, id) => view.open(() => new PairTool(view, "swap", id)),
  split: (view, object, frame) => view.mend({ kind: "split", object, frame }),
  remove: (view, id) => view.remove(id),
  "remove-up-to": (view, id, frame) => view.remove(id, { frame, up_to: true }),
  "remove-from": (view, id, frame) => view.remove(id, { frame, onward: true }),
};

function notesOn(object) {
  const { identity, stationary } = object;
  const notes = [
    identity !== undefined && `identity ${percent(identity)}`,
    isUnconfirmed(object) && "unconfirmed",
    stationary && "stationary",
  ];
  return notes.filter(Boolean).join(" · ");
}

export class ObjectList {
  #rows = []; // A feed's ids by row. Each keeps its row, so that none moves from under the pointer.
  #selected = null;

  constructor(view) {
    this.view = view;
    const { objectActions, showTags } = view.ui;
    for (const button of objectActions.querySelectorAll("button")) {
      button.onclick = reporting(() => this.act(button.dataset.do));
    }
    showTags.checked = !sessionStorage.getItem(TAGS_HIDDEN);
    view.stage.hasTags = showTags.checked;
    showTags.oninput = () => {
      sessionStorage.setItem(TAGS_HIDDEN, showTags.checked ? "" : "yes");
      view.stage.hasTags = showTags.checked;
      view.stage.drawObjects();
    };
  }

  // A file's only object need not be selected first.
  get #subject() {
    const { stage, editor } = this.view;
    const known = editor?.timeline.objects ?? [];
    return stage.selected ?? (known.length === 1 ? known[0].id : null);
  }

  act(name) {
    const { view } = this;
    view.editor?.player.stop();
    return this.#subject && ACTIONS[name](view, this.#subject, view.stage.record.frame);
  }

  show() {
    const { ui, stage, editor, tool, latest: record } = this.view;
    const { selected } = stage;
    // A file lists objects that this frame lacks, so that one can be marked on it.
    const known = editor?.timeline.objects ?? [];
    const absent = known.filter(({ id }) => known.length <= MAX_ABSENT || id === selected);
    const status = record?.pending ? "not tracked yet" : "not on this frame";
    const objects = new Map(absent.map(({ id, label }) => [id, { id, label, status }]));
    for (const object of record?.objects ?? []) objects.set(object.id, object);
    const sorted = [...objects.values()].sort((one, other) => one.id - other.id);
    if (!editor) this.#assignRows([...objects.keys()]);
    mirror(ui.objects, sorted, ({ id }) => id, this.#makeRow.bind(this), this.#fillRow.bind(this));
    setText(ui.objectCount, record?.objects.length ? `(${record.objects.length})` : "");
    for (const button of ui.objectActions.querySelectorAll("button")) {
      button.disabled = !tool || !this.#subject;
    }
    const row = selected !== this.#selected && ui.objects.querySelector(".selected");
    if (row) scrollWithin(ui.objects, row);
    this.#selected = selected;
  }

  #assignRows(ids) {
    // Those below the rows in view may move up.
    const { scrollTop, clientHeight } = this.view.ui.objects;
    const before = this.#rows.slice(0, Math.ceil((scrollTop + clientHeight) / ROW_PX));
    const added = ids.filter((id) => !before.includes(id));
    const kept = before.map((id) => (ids.includes(id) ? id : added.shift()));
    this.#rows = [...kept, ...added];
  }

  #makeRow({ id }) {
    const row = coloured(fromTemplate("object-row"), id);
    fill(row, { badge: id });
    row.onclick = reporting(() => this.view.choose(id));
    return row;
  }

  #fillRow(row, object) {
    const { stage, latest } = this.view;
    const { id, label, confidence } = object;
    const status = object.hidden ? "hidden" : object.status;
    if (row.dataset.status !== status) row.dataset.status = status;
    row.style.gridRow = this.#rows.indexOf(id) + 1 || "";
    row.classList.toggle("selected", id === stage.selected);
    row.classList.toggle("doubted", isDoubted(object) || isUnconfirmed(object));
    const sureness = latest?.fixed?.includes(id) ? "◆ marked" : confidence && percent(confidence);
    fill(row, { label: label ?? "", status, confidence: sureness || "", notes: notesOn(object) });
    row.querySelector(".gauge span").style.transform = `scaleX(${confidence ?? 0})`;
  }
}
