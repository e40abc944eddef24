// Undo and redo beyond the tool in use. The tracker remembers what was applied. Drafts, which were
// cancelled or left unfinished, are remembered here, in their order among that.

import { toast } from "./dom.js";

const ON_NO_FRAME = ["zone", "calibrate"];
const memories = new Map(); // By stream, since a draft outlives its view.

const wordsOf = ({ kind, object }) =>
  ({
    add: `the start of object ${object}`,
    correct: `the correction of object ${object}`,
    remove: `the removal of object ${object}`,
    merge: `the merge into object ${object}`,
    split: `the split of object ${object}`,
    swap: `the swap of object ${object}`,
    label: `the label of object ${object}`,
  })[kind] ?? "a change of zones, lines or units";

export class EditHistory {
  #memory;

  constructor(view) {
    this.view = view;
    const { stream } = view.link;
    if (!memories.has(stream)) memories.set(stream, { depth: 0, drafts: [] });
    this.#memory = memories.get(stream);
  }

  // Sends what Undo can take back, and shows its effect now and not with the next poll.
  async send(command, fields) {
    const { editor, link } = this.view;
    const result = await link.ask(command, fields);
    this.#memory.depth++;
    await Promise.all([!ON_NO_FRAME.includes(command) && editor?.player.seek(), link.refresh()]);
    return result;
  }

  // Without `old` it adds, and without `table` it deletes.
  changeZone(kind, old, table) {
    return this.send("zone", { kind, old, new: table, labels: this.view.knownLabels });
  }

  keep(draft) {
    this.#memory.drafts.push({ ...draft, depth: this.#memory.depth });
  }

  // The draft that Undo comes to next, if nothing was applied since.
  takeDraft() {
    const { drafts, depth } = this.#memory;
    const isNext = drafts.at(-1)?.depth >= depth || !this.view.status.history?.undo;
    return isNext ? drafts.pop() : undefined;
  }

  can(way) {
    const hasDraft = way === "undo" && this.#memory.drafts.length > 0;
    return hasDraft || this.view.status?.history?.[way] > 0;
  }

  async travel(way) {
    const { editor, link } = this.view;
    await link.refresh(); // Another browser or a program may have acted since.
    const entry = this.view.status.history?.[`next_${way}`];
    if (!entry) return;
    const frame = await link.ask(way);
    this.#memory.depth += way === "undo" ? -1 : 1;
    toast(`${way === "undo" ? "Undone" : "Redone"}: ${wordsOf(entry)}`, "status");
    await Promise.all([editor?.player.seek(frame ?? undefined), link.refresh()]);
  }
}
