// Undo and redo of what was applied. The tracker remembers a file's edits. Changes of zones are
// remembered here, in their order among those edits.

const OPPOSITE = { undo: "redo", redo: "undo" };
const FILE_EDIT = null;

export class EditHistory {
  #stacks = { undo: [], redo: [] };

  constructor(view) {
    this.view = view;
  }

  // Without `old` it adds, and without `table` it deletes.
  async changeZone(kind, old, table) {
    this.#note(await this.#send({ kind, old, new: table }));
  }

  noteFileEdit() {
    this.#note(FILE_EDIT);
  }

  can(way) {
    return Boolean(this.#stacks[way].at(-1) || this.view.status?.file?.[way]);
  }

  async travel(way) {
    if (!this.can(way)) return;
    const { editor, link } = this.view;
    const change = this.#stacks[way].pop();
    this.#stacks[OPPOSITE[way]].push(change ? await this.#send(change) : FILE_EDIT);
    if (!change) await editor.reload((await link.ask(way)) ?? undefined);
    this.view.showTool();
  }

  #note(entry) {
    this.#stacks.undo.push(entry);
    this.#stacks.redo = [];
    this.view.drafts.length = 0;
    this.view.showTool();
  }

  // Gives the change that would reverse this one.
  async #send(change) {
    const stored = await this.view.link.ask("zone", { ...change, labels: this.view.knownLabels });
    await this.view.link.refresh();
    return { kind: change.kind, old: stored, new: change.old };
  }
}
