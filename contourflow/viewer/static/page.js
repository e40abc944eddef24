// What the page knows, and how it answers the tracker's news and the user's orders.

import { Brush } from "./brush.js";
import { byId, setText, toast } from "./dom.js";
import { showGraph } from "./graph.js";
import { Link } from "./link.js";
import { showFigures, showObjects, showPlaces, showState } from "./panels.js";
import { Stage } from "./stage.js";
import { Pick, Place } from "./tools.js";

export class Page {
  stage = new Stage();
  link = new Link({
    welcome: (welcome) => this.#welcome(welcome),
    picture: (record, bitmap) => this.#showPicture(record, bitmap),
    status: (status) => this.#showStatus(status),
    ended: () => this.#lose("finished"),
    lost: () => this.#lose("lost"),
  });
  tool = null;
  latest = null; // The newest record, even while a tool keeps an older picture on show.
  places = [];
  #status = null;
  #stream = null;
  #ended = false;
  #paused = false;
  #holding = false;
  #promised = new Map(); // By id, the orders that the next frame will bring into effect.

  open(stream) {
    this.use("pick");
    this.stage.clear();
    this.latest = this.#status = null;
    this.#promised.clear();
    this.#listObjects();
    this.link.open(stream);
  }

  use(name, target = null) {
    if (name !== "pick" && !this.stage.record) return;
    this.tool?.close();
    if (name === "pick") this.tool = new Pick(this, target);
    else this.tool = name === "brush" ? new Brush(this, target) : new Place(this, name);
    for (const button of byId("tools").children) {
      button.setAttribute("aria-pressed", button.dataset.tool === name);
    }
    byId("verdict").hidden = !this.tool.cancellable;
    byId("apply").hidden = !this.tool.apply;
    setText(byId("hint"), this.tool.hint);
  }

  finish(tool) {
    if (tool === this.tool) this.use("pick");
  }

  select(id) {
    this.stage.selected = id;
    this.stage.drawObjects();
    this.#listObjects();
  }

  // Starts an object, or corrects `target`. The mark stands in for it until the next frame.
  async start(target, shape, mark, markKind) {
    const frame = this.latest.frame;
    const id =
      (await this.link.ask(target ? "correct" : "add", { object: target, ...shape })) ?? target;
    if (this.latest?.frame !== frame) return;
    if (mark) this.stage.promise(id, mark, markKind);
    this.#promise(id, target ? "corrected" : "starting");
  }

  async remove(id) {
    const frame = this.latest.frame;
    if (this.tool.target === id) this.use("pick");
    await this.link.ask("remove", { object: id });
    if (this.latest?.frame === frame) this.#promise(id, "removed");
  }

  // A file stands still while a shape is drawn on it.
  hold() {
    if (this.#status?.source.live) return;
    this.#holding = true;
    this.link.ask("hold").catch(() => {}); // The order that follows will say what is wrong.
  }

  release() {
    if (this.#holding) this.link.ask("release").catch(() => {});
    this.#holding = false;
  }

  async togglePause() {
    if (byId("pause").hidden) return;
    const paused = !this.#paused;
    await this.link.ask(paused ? "pause" : "play");
    this.#showPaused(paused);
  }

  #showPaused(paused) {
    this.#paused = paused;
    setText(byId("pause"), paused ? "Play" : "Pause");
    byId("pause").classList.toggle("primary", paused);
  }

  #promise(id, status) {
    this.#promised.set(id, { id, status });
    this.#listObjects();
  }

  #welcome({ streams, stream, colours }) {
    this.#ended = false;
    this.#stream = stream;
    this.stage.colours = colours;
    byId("streams").replaceChildren(
      ...streams.map((name) => new Option(name, name, false, name === stream)),
    );
    byId("streams").hidden = streams.length < 2;
    document.title = streams.length < 2 ? "contourflow" : `${stream} · contourflow`;
  }

  #showPicture(record, bitmap) {
    if (record.frame !== this.latest?.frame || this.latest.waiting) this.#promised.clear();
    this.latest = record;
    if (!this.tool.freezes) {
      this.stage.show(record, bitmap);
      this.tool.onPicture?.();
    }
    this.#listObjects();
  }

  #listObjects() {
    const objects = new Map((this.latest?.objects ?? []).map((object) => [object.id, object]));
    const act = (what, id) => {
      if (what === "remove") this.remove(id).catch((error) => toast(error.message));
      else if (what === "select") this.select(id === this.stage.selected ? null : id);
      else this.use(what === "box" ? "pick" : what, id);
    };
    showObjects([...new Map([...objects, ...this.#promised]).values()], this.stage, act);
  }

  #showStatus(status) {
    if (!status.state || this.#ended) return this.#lose("away");
    this.#status = status;
    const { state, source } = status;
    const isHeld = state === "paused" || state === "waiting";
    const name = state === "running" && source.state !== "ok" ? source.state : state;
    showState(name, state === "paused" && this.#promised.size ? "Press Play to go on." : undefined);
    showFigures(status);
    showGraph(status);
    byId("pause").hidden = source.live;
    // A waiting file does not say whether it is paused too, so the button keeps its own mind.
    if (state !== "waiting") this.#showPaused(isHeld);
    this.places = ["zones", "lines"].flatMap((kind) =>
      status[kind].map((each) => ({ kind, ...each })),
    );
    this.stage.showPlaces(this.places);
    showPlaces(this.places, this.#stream, ({ kind, name }) => {
      this.link
        .ask("remove-place", { kind, place: { name } })
        .catch((error) => toast(error.message));
    });
  }

  #lose(why) {
    this.#ended ||= why === "finished";
    showState(this.#ended ? "finished" : why === "away" && !this.#status ? "starting" : why);
    const isDown = (process) =>
      !this.#ended && process.node === (why === "away" ? "coordinator" : "view");
    if (this.#status) showGraph(this.#status, (process) => (isDown(process) ? "down" : "unknown"));
  }
}
