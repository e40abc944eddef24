// One stream's page: what it knows, which tool is in use, and how it answers the user.

import { setText } from "./dom.js";
import { EditHistory } from "./edit-history.js";
import { Editor } from "./editor.js";
import { showEvents } from "./event-list.js";
import { FeedTool } from "./feed-tool.js";
import { FileTool } from "./file-tool.js";
import { Graph } from "./graph.js";
import { Link } from "./link.js";
import { showObjects } from "./object-list.js";
import { listenForGestures } from "./pointer.js";
import { Results } from "./results.js";
import { Stage } from "./stage.js";
import { figuresOf, showState, stateOf } from "./state.js";
import { showToolbar, wireToolbar } from "./toolbar.js";
import { totalsIn, zonesIn } from "./totals.js";
import { showZones } from "./zone-list.js";
import { ZoneTool } from "./zone-tool.js";
import { Zoom } from "./zoom.js";

const ZONE_MODES = ["zones", "lines", "ignore"];
const idOf = (object) => object.id;

export class StreamView {
  status = null; // The last one that came.
  latest = null; // The newest record, even while a tool keeps an older picture on show.
  tool = null; // There is none until there is a picture.
  editor = null; // For a file.
  #applying = null;
  #isWatching = false;

  constructor(ui, stream) {
    this.ui = ui;
    this.stage = new Stage(ui.stage);
    this.link = new Link(stream, {
      status: (status) => (status.state ? this.#showStatus(status) : this.#showOutage("tracker")),
      lost: () => this.#showOutage("link"),
    });
    this.edits = new EditHistory(this);
    this.zoom = new Zoom(ui);
    this.graph = new Graph(ui);
    this.results = new Results(this);
    wireToolbar(this);
    listenForGestures(this.stage, () => (this.isApplying ? null : this.tool));
    this.#showOutage(null);
    this.showTool();
  }

  close() {
    this.editor?.player.stop();
    this.link.close();
  }

  // What is drawn stays, as long as the mode is one for the same shape.
  async setMode(mode) {
    if (!this.tool || mode === this.tool.mode) return;
    const isZoneMode = ZONE_MODES.includes(mode);
    if (!isZoneMode && !(this.tool instanceof ZoneTool)) {
      this.tool.mode = mode;
      this.stage.showCursor();
      return this.showTool();
    }
    await this.#settle();
    this.#use(isZoneMode ? () => new ZoneTool(this, mode) : () => this.#objectTool(mode));
  }

  async correct(id) {
    if (!this.tool || this.tool.target === id) return;
    await this.#settle();
    this.editor?.player.stop();
    const usual = this.editor ? "pick" : "brush";
    this.#use(() => this.#objectTool(this.tool.isBrush ? this.tool.mode : usual, id));
    this.select(id);
  }

  // From a file, an object goes from `frame` on, or else from every frame.
  async remove(id, frame = null) {
    if (this.tool?.target === id) this.cancel();
    await this.#settle();
    await this.link.ask(this.editor ? "erase" : "remove", { object: id, frame });
    if (this.stage.selected === id) this.select(null);
    await this.editor?.showEdit();
  }

  removeSelected() {
    return this.stage.selected && this.remove(this.stage.selected);
  }

  async editZone({ kind, table }) {
    if (!this.tool) return;
    await this.#settle();
    this.#use(() => new ZoneTool(this, kind, table));
    this.ui.window.scrollIntoView({ block: "nearest" });
  }

  async deleteZone({ kind, table }) {
    if (this.tool?.mode === kind && this.tool.old) this.cancel();
    await this.edits.changeZone(kind, table, null);
  }

  get isApplying() {
    return this.#applying !== null;
  }

  // A second call while the first is under way only waits for it.
  apply() {
    const { tool } = this;
    if (!tool?.isActive) return;
    this.#applying ??= tool
      .apply()
      .then(() => this.finish(tool))
      .finally(() => {
        this.#applying = null;
        this.showTool();
      });
    this.showTool();
    return this.#applying;
  }

  cancel() {
    if (!this.tool.isActive) this.select(null);
    this.#use(() => this.#objectTool("pick"));
  }

  finish(tool) {
    const keepsBrush = this.editor && tool.isBrush && tool.target;
    if (tool === this.tool) this.#use(() => this.#objectTool(keepsBrush ? tool.mode : "pick"));
  }

  // Zones belong to no frame, so their tool stays.
  async leaveFrame() {
    const { tool } = this;
    if (!(tool instanceof FileTool)) return;
    if (tool.hasChanges) await this.apply();
    else if (tool.history.can("redo")) this.#use(() => this.#objectTool(tool.mode, tool.target));
  }

  // Undo or redo: first within the tool, and then among what was applied.
  async travel(way) {
    await this.#applying;
    const { tool } = this;
    if (tool.hasChanges || tool.history.can(way)) return tool.travel(way);
    if (tool.isActive) this.cancel();
    await this.edits.travel(way);
  }

  select(id) {
    this.stage.selected = id;
    this.stage.drawObjects();
    this.showObjects();
    this.showTool();
  }

  showPicture(picture) {
    this.latest = picture.record;
    if (!this.tool?.freezes) this.stage.show(picture);
    if (!this.tool && this.status.file?.editable !== false)
      this.#use(() => this.#objectTool("pick"));
    this.showObjects();
  }

  get knownIds() {
    return [this.editor?.timeline, this.latest].flatMap((each) => each?.objects ?? []).map(idOf);
  }

  showObjects() {
    const { selected } = this.stage;
    if (selected && !this.knownIds.includes(selected)) return this.select(null);
    showObjects(this, this.latest, this.editor?.timeline.objects);
    this.editor?.timeline.showSelected(selected);
  }

  showTool() {
    showToolbar(this);
  }

  #objectTool(mode, target = null) {
    return new (this.editor ? FileTool : FeedTool)(this, mode, target);
  }

  #use(makeTool) {
    this.tool?.close();
    this.tool = makeTool();
    this.showTool();
  }

  // Work is never dropped for another tool: only Cancel does that.
  async #settle() {
    if (this.tool?.hasChanges && this.tool.canApply !== false) await this.apply();
  }

  #showStatus(status) {
    const { ui } = this;
    // Another run has taken the address over.
    const runOf = ({ folder, source }) => JSON.stringify([folder, source.name, source.live]);
    if (this.status && runOf(status) !== runOf(this.status)) return location.reload();
    this.status = status;
    if (status.file) {
      this.editor ??= new Editor(this, status);
      this.editor.showStatus(status);
    } else if (status.source.live && !this.#isWatching) {
      this.#isWatching = true;
      this.link.watch((picture) => this.showPicture(picture));
    }
    showState(stateOf(status, null), ui.state, ui.notice);
    setText(ui.figures, figuresOf(status));
    const zones = zonesIn(status);
    this.stage.showZones(zones, totalsIn(status));
    showZones(this, zones, totalsIn(status));
    showEvents(this, status.events ?? []);
    ui.eventCard.hidden = !ui.events.children.length && zones.every((z) => z.kind === "ignore");
    this.results.show(status);
    this.graph.show(status);
    this.showTool();
  }

  #showOutage(outage) {
    showState(stateOf(this.status, outage), this.ui.state, this.ui.notice);
    setText(this.ui.figures, "");
    if (this.status) this.graph.show(this.status, outage === "link" ? "view" : "coordinator");
  }
}
