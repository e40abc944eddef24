// Plays a camera's recording in a dialog, with each frame's outlines. Long ones come in parts.

import { dayAndTime, longDay, timeOfDay } from "./clock.js";
import { mirror, reporting, sentence, setText, svg } from "./dom.js";
import { ask, askJson } from "./nav.js";
import { imageOf, keyOf, lengthOf } from "./review-list.js";
import { outlineOf } from "./shapes.js";
import { coloured, colourOf } from "./stage.js";
import { showTags } from "./tags.js";

const HOLD_S = 0.5; // An outline stays for so long over frames that were not tracked.
const H265 = 'video/mp4; codecs="hvc1.1.6.L93.B0"';
const AHEAD_S = 3600; // How far a click on the timeline looks for video.

export class Player {
  #source = {}; // What the server needs to find a part, but for its times.
  #object = null;
  #parts = [];
  #frames = []; // Of the part on show: each one's `offset` in the video, `time` and `record`.
  #frame = null;
  #request = null;

  constructor(ui, list) {
    Object.assign(this, { ui, list });
    ui.clip.onclose = () => ui.clip.open || this.#stop();
    ui.newer.onclick = reporting(() => this.#step(-1));
    ui.older.onclick = reporting(() => this.#step(1));
    ui.parts.onchange = () => this.#load(() => this.#playPart());
    ui.outlines.onclick = () => {
      ui.clipLayers.hidden = !ui.clipLayers.hidden;
      ui.outlines.ariaPressed = !ui.clipLayers.hidden;
      this.#draw();
    };
    ui.video.onloadeddata = () => {
      ui.clipWindow.style.setProperty("--aspect", ui.video.videoWidth / ui.video.videoHeight);
      this.#say("");
    };
    // Chromium may show the frame of a seek without telling `#follow`.
    ui.video.onseeked = () => this.#show(ui.video.currentTime);
    ui.video.onended = () => {
      if (ui.parts.selectedIndex + 1 >= this.#parts.length) return;
      ui.parts.selectedIndex++;
      ui.parts.onchange();
    };
    ui.clipImage.onload = () => (ui.clipImage.hidden = false);
    new ResizeObserver(() => this.#draw()).observe(ui.clipLayers);
  }

  playObject(object) {
    const { stream, id, label, start, zones } = object;
    const about = [stream, dayAndTime(start), lengthOf(object), ...zones];
    this.#open(object, `${label} ${id}`, about.join(" · "), { stream, id });
    this.ui.clipImage.src = imageOf(object);
  }

  playFrom(stream, start) {
    this.#open(null, stream, longDay(start), { stream, start, end: start + AHEAD_S });
  }

  #open(object, title, about, query) {
    const { ui } = this;
    this.#object = object;
    setText(ui.clipTitle, title);
    setText(ui.clipAbout, about);
    ui.clipImage.hidden = ui.parts.hidden = true;
    ui.clipImage.removeAttribute("src");
    ui.neighbours.hidden = !object;
    if (!ui.clip.open) ui.clip.showModal();
    this.#load(async () => {
      const { parts, frame, is_short: isShort } = await this.#ask("review/parts", query);
      [this.#parts, this.#source] = [parts, { stream: query.stream, frame }];
      this.wholeClip = object && isShort && `clip.mp4?${new URLSearchParams(query)}`;
      const nameOf = parts.at(-1)[0] - parts[0][0] > AHEAD_S ? dayAndTime : timeOfDay;
      ui.parts.replaceChildren(...parts.map(([start]) => new Option(nameOf(start))));
      ui.parts.hidden = parts.length < 2;
      await this.#playPart();
    });
  }

  async #load(action) {
    this.#stop();
    this.#request = new AbortController();
    const { signal } = this.#request;
    this.#say("Loading…");
    try {
      await action();
    } catch (error) {
      if (!signal.aborted) this.#say(sentence(error.message));
    }
  }

  #ask(path, query) {
    return askJson(`${path}?${new URLSearchParams(query)}`, { signal: this.#request.signal });
  }

  async #playPart() {
    const { video, parts, clipFile } = this.ui;
    const [start, end] = this.#parts[parts.selectedIndex];
    const query = { ...this.#source, start, end };
    const clip = await this.#ask("review/frames", query);
    this.#frames = clip.frames;
    const part = `clip.mp4?${new URLSearchParams(query)}`;
    clipFile.href = this.wholeClip || part;
    const mayPlay = clip.is_plain_h264 || (clip.codec === "hevc" && video.canPlayType(H265));
    this.#follow();
    this.#start(part, !mayPlay);
  }

  #start(address, isEncoded) {
    const { video } = this.ui;
    if (isEncoded) this.#say("Converting the video for this browser…");
    video.src = isEncoded ? `${address}&encode=1` : address;
    video.onerror = () => (isEncoded ? this.#explainError() : this.#start(address, true));
    video.play().catch(() => {}); // If the browser wants a tap first, its controls say so.
  }

  #stop() {
    const { video, clipFile } = this.ui;
    this.#request?.abort();
    video.cancelVideoFrameCallback(this.callback ?? 0);
    video.removeAttribute("src");
    video.load();
    clipFile.removeAttribute("href");
    this.#frame = null;
    this.#draw();
  }

  // The video element does not say why it failed, but the server may.
  async #explainError() {
    const { signal } = this.#request;
    const asked = ask(this.ui.video.src, { signal, headers: { Range: "bytes=0-0" } });
    const why = await asked.then(() => "this browser cannot play the video", (e) => e.message);
    if (!signal.aborted) this.#say(sentence(why));
  }

  #say(text) {
    setText(this.ui.clipNotice, text);
    this.ui.clipNotice.hidden = !text;
    this.ui.clipWindow.classList.toggle("waiting", text !== "");
  }

  async #step(direction) {
    const { list } = this;
    const at = () => list.objects.findIndex((each) => keyOf(each) === keyOf(this.#object));
    if (at() + direction === list.objects.length) await list.extend();
    const next = list.objects[at() + direction];
    if (next) this.playObject(next);
  }

  // The browser tells which frame it is about to show, so the outlines change with the image.
  #follow() {
    this.callback = this.ui.video.requestVideoFrameCallback((_, { mediaTime }) => {
      this.#show(mediaTime);
      this.#follow();
    });
  }

  #show(mediaTime) {
    const frames = this.#frames;
    const after = Math.max(frames.findLastIndex(({ offset }) => offset <= mediaTime + 0.002), 0);
    const { time } = frames[after];
    const tracked = frames.findLast((each, at) => at <= after && each.record);
    this.#frame = { time, record: time - tracked?.time <= HOLD_S ? tracked.record : null };
    this.#draw();
  }

  #draw() {
    const { clipOutlines: outlines, clipTags: tags, clipTime } = this.ui;
    const { size = [1, 1], objects = [] } = this.#frame?.record ?? {};
    setText(clipTime, this.#frame ? timeOfDay(this.#frame.time) : "");
    outlines.setAttribute("viewBox", `0 0 ${size.join(" ")}`);
    const makePath = ({ id }) => coloured(svg("path"), id);
    mirror(outlines, objects, ({ id }) => id, makePath, (path, object) => {
      path.setAttribute("d", outlineOf(object));
      path.setAttribute("class", object.status);
      path.classList.toggle("selected", object.id === this.#object?.id);
    });
    // A frame of another shape than the clip's first is centred in it.
    const room = [tags.clientWidth, tags.clientHeight];
    const scale = Math.min(room[0] / size[0], room[1] / size[1]);
    const onScreen = (at, axis) => room[axis] / 2 + scale * (at - size[axis] / 2);
    const tagOf = ({ id, label, bbox: [x, y, width] }) => ({
      ...{ key: id, short: String(id), text: `${id} ${label ?? ""}`.trim() },
      ...{ point: [x + width / 2, y].map(onScreen), colour: colourOf(id) },
    });
    showTags(tags, objects.map(tagOf));
  }
}
