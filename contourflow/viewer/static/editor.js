// What the page has for a file and not for a feed: the player, the timeline and the doubts.

import { reporting, setText, timecode, toast } from "./dom.js";
import { DoubtList } from "./doubt-list.js";
import { Fetcher } from "./fetcher.js";
import { Player } from "./player.js";
import { Timeline } from "./timeline.js";

export class Editor {
  #shownRevision = null;
  #fetcher = new Fetcher(() => this.#fetchTimeline());
  #storageKey;

  constructor(view, { file, folder, frame, state }) {
    this.view = view;
    const { ui, link } = view;
    this.#storageKey = `position ${folder}`;
    this.player = new Player(link, file, {
      picture: (picture) => view.showPicture(picture),
      change: () => this.#showPosition(),
      isIdle: () => !view.state.isStale && view.status.state !== "running",
    });
    this.timeline = new Timeline(ui, {
      seek: reporting((to) => this.seek(to)),
      choose: reporting((id) => view.choose(id)),
    });
    this.doubtList = new DoubtList(view, () => this.#showDoubts());
    const actions = {
      play: () => this.togglePlay(),
      back: () => this.step(-1),
      forward: () => this.step(1),
      doubtful: () => this.jump("doubtful", 1),
    };
    for (const [name, action] of Object.entries(actions)) ui[name].onclick = reporting(action);
    ui.scrubber.oninput = reporting(() => this.seek(Number(ui.scrubber.value)));
    ui.frame.onchange = reporting(() => this.seek(Number(ui.frame.value)));
    ui.frame.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.stopPropagation();
      ui.frame.blur();
    };
    ui.speed.onchange = () => {
      this.player.speed = Number(ui.speed.value);
      ui.speed.blur();
    };
    ui.player.hidden = false;
    const stored = sessionStorage.getItem(this.#storageKey);
    const follows = stored === null && state === "running";
    this.player.position = Number(stored ?? (follows ? frame : null) ?? file.first);
    if (follows) this.player.follow();
  }

  showStatus({ file, state, frame }) {
    const { player } = this;
    player.file = file;
    for (const input of [this.view.ui.scrubber, this.view.ui.frame]) {
      Object.assign(input, { min: file.first, max: file.last, step: file.every });
    }
    if (state === "interrupted") return player.stop();
    if (player.isFollowing && state !== "running") player.seek(frame ?? file.first);
    else if (player.shown === null) player.load();
    else if (file.revision !== this.#shownRevision && !player.isFollowing) player.load();
    if (!player.isPlaying) this.#shownRevision = file.revision;
    this.#fetcher.want(file.revision);
    this.doubtList.showStatus({ file, state });
  }

  // A change belongs to its frame, so it is applied before another frame is shown.
  async seek(frame) {
    await this.view.leaveFrame();
    await this.player.seek(frame);
  }

  step(direction, isSecond = false) {
    const { position, file } = this.player;
    return this.seek(position + direction * Math.max(file.every, isSecond ? file.fps : 0));
  }

  jump(kind, direction) {
    const frames = kind === "marked" ? this.timeline.markedFrames : this.#doubtfulFrames;
    if (!frames.length) return toast(`No frame is ${kind}.`);
    frames.sort((one, other) => direction * (one - other));
    const next = frames.find((frame) => direction * (frame - this.player.position) > 0);
    return this.seek(next ?? frames[0]);
  }

  async togglePlay() {
    if (this.player.isPlaying || this.player.isFollowing) return this.player.stop();
    await this.view.leaveFrame();
    await this.player.play();
  }

  #showPosition() {
    const { ui } = this.view;
    const { position, file, isPlaying, isFollowing } = this.player;
    const isMoving = isPlaying || isFollowing;
    ui.scrubber.value = position;
    if (document.activeElement !== ui.frame) ui.frame.value = position;
    setText(ui.lastFrame, `of ${file.last}`);
    setText(ui.time, timecode(this.view.stage.record?.time ?? 0));
    if (ui.play.ariaLabel !== (isMoving ? "Pause" : "Play")) {
      ui.play.ariaLabel = isMoving ? "Pause" : "Play";
      ui.play.querySelector("use").setAttribute("href", `icons.svg#${isMoving ? "pause" : "play"}`);
    }
    this.timeline.showPosition(position, file);
    if (!isMoving) sessionStorage.setItem(this.#storageKey, position);
  }

  async #fetchTimeline() {
    this.timeline.show(await this.view.link.ask("timeline"));
    this.#showDoubts();
    this.view.showObjects();
  }

  // Where an outline or an id is in doubt.
  get #doubtfulFrames() {
    const ofIds = this.doubtList.doubts.map(({ frame }) => frame);
    return [...new Set([...this.timeline.doubtfulFrames, ...ofIds])];
  }

  #showDoubts() {
    const [{ ui }, frames] = [this.view, this.#doubtfulFrames];
    this.timeline.showDoubts(frames);
    ui.doubtful.disabled = !frames.length;
    setText(ui.doubtCount, String(frames.length || ""));
  }
}
