// One stream's page: what it knows, which tool is in use, and how it answers the user.

import { sentence, setText, toast } from "./dom.js";
import { EditHistory } from "./edit-history.js";
import { Editor } from "./editor.js";
import { showEvents } from "./event-list.js";
import { FeedTool } from "./feed-tool.js";
import { FileTool } from "./file-tool.js";
import { Graph } from "./graph.js";
import { Link } from "./link.js";
import { ObjectList } from "./object-list.js";
import { ObjectTool } from "./object-tool.js";
import { listenForGestures } from "./pointer.js";
import { Results } from "./results.js";
import { Stage } from "./stage.js";
import { showState, stateOf, unlabelledIn } from "./state.js";
import { showToolbar, wireToolbar } from "./toolbar.js";
import { totalsIn, zoneKey, zonesIn } from "./totals.js";
import { Units } from "./units.js";
import { showZones } from "./zone-list.js";
import { ZoneTool } from "./zone-tool.js";
import { Zoom } from "./zoom.js";

const ZONE_MODES = ["zones", "lines", "ignore"];
const RECENT_MS = 3000;

export class StreamView {
  status = null; // The last one that came.
  latest = null; // The newest record, even while a tool keeps an older picture on show.
  tool = null; // There is none until there is a picture.
  editor = null; // For a file.
  newLabel = ""; // For the objects that are marked next.
  state = null; // As `stateOf` gives it.
  #applying = null;
  #travelling = null;
  #isWatching = false;
  #statusAt = 0;
  #pictureAt = 0;

  constructor(ui, stream) {
    this.ui = ui;
    this.stage = new Stage(ui.stage);
    this.link = new Link(stream, {
      status: (status) => (status.state ? this.#showStatus(status) : this.#showOutage("tracker")),
      lost: () => this.#showOutage("link"),
      labels: () => this.knownLabels,
    });
    this.edits = new EditHistory(this);
    this.zoom = new Zoom(ui);
    this.graph = new Graph(ui);
    this.results = new Results(this);
    this.objects = new ObjectList(this);
    this.units = new Units(this);
    wireToolbar(this);
    listenForGestures(this.stage, () => (this.isApplying ? null : this.tool));
    this.#showOutage(null);
    this.showTool();
  }

  // Before another stream is shown, which a refusal must not prevent.
  async leave() {
    try {
      if (this.state.isUnreachable && this.tool?.hasChanges) throw new Error(this.state.label);
      await this.#settle();
    } catch (error) {
      this.#putAside(`Not applied on ${this.link.stream}. ${sentence(error.message)}`);
    }
  }

  close() {
    this.editor?.player.stop();
    this.link.close();
  }

  // What is drawn stays, as long as the mode is one for the same shape.
  async setMode(mode) {
    if (!this.tool || mode === this.tool.mode) return;
    const isZoneMode = ZONE_MODES.includes(mode);
    if (!isZoneMode && this.tool instanceof ObjectTool) {
      this.tool.mode = mode;
      this.stage.showCursor();
      return this.showTool();
    }
    await this.#settle();
    this.#use(isZoneMode ? () => new ZoneTool(this, mode) : () => this.#objectTool(mode));
  }

  async correct(id) {
    if (this.tool instanceof ObjectTool && this.tool.target === id) return;
    await this.#settle();
    this.editor?.player.stop();
    const usual = this.editor ? "pick" : "brush";
    this.#use(() => this.#objectTool(this.tool.isBrush ? this.tool.mode : usual, id));
    this.select(id);
  }

  // From a file, an object goes from every frame, unless `part` names some.
  async remove(id, part = {}) {
    if (this.tool?.target === id) this.#reset();
    await this.#settle();
    await this.edits.send(this.editor ? "erase" : "remove", { object: id, ...part });
    if (this.stage.selected === id) this.select(null);
  }

  // An edit of identity, in the form in which a doubtful moment offers it.
  async mend(fix) {
    await this.#settle();
    const { kind, object, other, frame } = fix;
    this.#reset();
    const id = await this.edits.send(kind, fix);
    this.select(kind === "erase" ? null : (id ?? object), kind === "swap" ? [other] : []);
    const words = {
      merge: `${other} is now part of ${object}`,
      swap: `${object} and ${other} swap ids from frame ${frame} on`,
      split: `${object} is ${id} from frame ${frame} on`,
      erase: `${object} is removed`,
    };
    toast(`Object ${words[kind]}`, "status");
  }

  // For a tool that a button beside or below the picture begins.
  async open(makeTool) {
    await this.#settle();
    this.#use(makeTool);
    this.ui.side.scrollTop = 0; // Its form is there.
    this.ui.window.scrollIntoView({ block: "nearest" });
  }

  editZone(zone) {
    return this.open(() => new ZoneTool(this, zone.kind, zone));
  }

  async deleteZone(zone) {
    const { tool } = this;
    if (tool?.target?.table && zoneKey(tool.target) === zoneKey(zone)) this.#reset();
    await this.edits.changeZone(zone.kind, zone.table, null);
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
    if (this.isApplying) return;
    if (!this.tool.isActive) this.select(null);
    this.#putAside("Cancelled.", "status");
    this.#reset();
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

  // Undo or redo, one at a time: first within the tool, and then in the edit history.
  travel(way) {
    const before = Promise.allSettled([this.#travelling, this.#applying]);
    this.#travelling = before.then(() => this.#travel(way));
    return this.#travelling;
  }

  async #travel(way) {
    await this.tool.idle; // A click on a feed may still be on its way.
    const { tool, edits } = this;
    if (tool.hasChanges || tool.history.can(way)) return tool.travel(way);
    if (tool.isActive) this.#reset();
    const draft = way === "undo" && edits.takeDraft();
    await (draft ? this.#takeUp(draft) : edits.travel(way));
    this.showTool();
  }

  // What a click on an object does: in the picture, the list or its lane.
  choose(id) {
    if (this.tool?.choose) return this.tool.choose(id);
    this.select(id === this.stage.selected ? null : id);
  }

  select(id, companions = []) {
    Object.assign(this.stage, { selected: id, companions });
    this.stage.drawObjects();
    this.showObjects();
    this.showTool();
  }

  showPicture(picture) {
    this.latest = picture.record;
    this.#pictureAt = performance.now();
    if (!this.tool?.freezes) this.stage.show(picture);
    this.tool?.followCamera?.();
    if (!this.tool && this.status.file?.editable !== false) this.#reset();
    this.showObjects();
  }

  // The last status may be older than the picture, or may have come too late, so it alone does
  // not make the picture old.
  async refuseOldPicture() {
    let { state } = this;
    if (state.isStale && performance.now() - this.#pictureAt < RECENT_MS) {
      state = stateOf(await this.link.ask("status-now"), null);
    }
    if (!state.isStale) return;
    throw new Error(`${state.label}: this picture is old, so nothing can be marked on it.`);
  }

  // The present on a feed's own clock, which runs on while no frame comes.
  get now() {
    const sinceStatusS = (performance.now() - this.#statusAt) / 1000;
    return this.latest?.time + (this.status.frame_age_s ?? 0) + sinceStatusS;
  }

  get #known() {
    return [this.editor?.timeline, this.latest].flatMap((each) => each?.objects ?? []);
  }

  labelOf(id) {
    return this.#known.findLast((object) => object.id === id)?.label ?? "";
  }

  get knownIds() {
    return this.#known.map(({ id }) => id);
  }

  // Those that objects have, or had when they were counted.
  get knownLabels() {
    const { zones, lines } = this.status?.totals ?? {};
    const rows = [zones, lines].flatMap((byName) => Object.values(byName ?? {}));
    const counted = rows.flatMap(({ labels }) => Object.keys(labels));
    return [...new Set([...counted, ...this.#known.map(({ label }) => label).filter(Boolean)])];
  }

  showObjects() {
    const { selected } = this.stage;
    if (selected && !this.knownIds.includes(selected)) return this.select(null);
    this.objects.show();
    this.editor?.timeline.showSelected(selected);
  }

  showZones() {
    const [zones, totals] = [zonesIn(this.status), totalsIn(this.status)];
    this.stage.showZones(zones, totals);
    showZones(this, zones, totals);
    const counts = zones.some(({ kind }) => kind !== "ignore");
    this.ui.eventCard.hidden = !counts && !this.ui.events.children.length;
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

  #reset() {
    this.#use(() => this.#objectTool("pick"));
  }

  // Work is never dropped: it is applied, or else kept for Undo.
  async #settle() {
    const { tool } = this;
    if (tool?.canApply === false) this.#putAside(`The ${tool.noun} was not complete.`);
    else if (tool?.hasChanges) await this.apply();
  }

  #putAside(reason, role = "alert") {
    if (!this.tool?.hasChanges) return;
    const { constructor: Tool, mode, target, history, typedLabel, noun } = this.tool;
    this.edits.keep({ Tool, mode, target, history, typedLabel, frame: this.stage.record.frame });
    toast(`${reason} Undo brings the ${noun} back.`, role);
    this.#reset();
  }

  async #takeUp({ Tool, mode, target, history, typedLabel, frame }) {
    if (Tool === FileTool) await this.editor.seek(frame);
    this.#use(() => Object.assign(new Tool(this, mode, target, history), { typedLabel }));
    await this.tool.draw();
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
      ui.side.classList.add("live");
      this.link.watch((picture) => this.showPicture(picture));
    }
    this.#statusAt = performance.now();
    this.#showState(null);
    this.showZones();
    this.units.showStatus(status);
    setText(ui.unlabelled, unlabelledIn(status));
    this.results.show(status);
    this.graph.show(status);
    this.showTool();
  }

  #showState(outage) {
    const { ui, status } = this;
    this.state = stateOf(status, outage);
    showState(this.state, ui.stage.closest("#app"));
    showEvents(this, status?.events ?? []);
  }

  #showOutage(outage) {
    this.#showState(outage);
    if (this.status) this.graph.show(this.status, outage === "link" ? "view" : "coordinator");
  }
}
