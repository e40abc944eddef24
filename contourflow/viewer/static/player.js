// Which frame of a file is on show: seeks, and plays at the video's own rate.

import { clamp, sleep, toast } from "./dom.js";

const TRACKER_WAIT_MS = 200;

export class Player {
  position = null; // The frame that is on show, or on its way.
  shown = null;
  speed = 1;
  isPlaying = false;
  isFollowing = false; // Whether it shows each frame as the tracker writes it.
  #turn = 0; // Rises whenever an image that is on its way is no longer wanted.
  #loading = null;
  #isStale = false; // Whether a frame has been asked for since the last request was sent.

  // `on.picture` shows an image, and `on.change` hears of the position and of playing.
  // `on.isIdle` says whether the tracker is known to have stopped working on the file.
  constructor(link, file, on) {
    Object.assign(this, { link, file, on });
  }

  follow() {
    this.isFollowing = true;
    this.link.watch((picture) => this.#show(picture), { isWanted: () => this.isFollowing });
  }

  // Stays on the frame on show, so that an edit applies to what the user sees.
  stop() {
    this.#interrupt();
    this.position = this.shown ?? this.position;
    this.on.change();
  }

  seek(frame) {
    this.#interrupt();
    return this.load(frame);
  }

  // One request is under way at a time, so a fast scrub skips frames and does not lag.
  load(frame = this.position) {
    if (this.isPlaying) return;
    this.position = this.#nearest(frame);
    this.#isStale = true;
    this.on.change();
    this.#loading ??= this.#loadLatest().finally(() => (this.#loading = null));
    return this.#loading;
  }

  async play() {
    this.#interrupt();
    const turn = this.#turn;
    await this.load(this.position < this.file.last ? this.position : this.file.first);
    if (turn !== this.#turn) return;
    this.isPlaying = true;
    this.on.change();
    try {
      await this.#playWhile(() => turn === this.#turn);
    } finally {
      if (turn === this.#turn) this.stop();
    }
  }

  // A frame that is late is skipped, so that the rate holds on a slow machine.
  async #playWhile(isWanted) {
    let due = performance.now();
    while (isWanted() && this.position < this.file.last) {
      const periodMs = (1000 * this.file.every) / (this.file.fps * this.speed);
      const steps = 1 + Math.max(Math.floor((performance.now() - due) / periodMs), 0);
      const frame = this.#nearest(this.position + steps * this.file.every);
      const isFinal = this.on.isIdle(); // Asked first, since it may finish meanwhile.
      const picture = await this.link.ask("frame", { frame });
      if (picture.record.pending && !isFinal) {
        await sleep(TRACKER_WAIT_MS);
        due = performance.now();
      } else {
        due += steps * periodMs;
        await sleep(due - performance.now());
        await new Promise(requestAnimationFrame); // It never comes in a hidden tab.
        if (isWanted()) this.#show(picture);
        if (performance.now() - due > 1000) due = performance.now();
      }
      picture.bitmap.close();
    }
  }

  async #loadLatest() {
    while (this.#isStale) {
      this.#isStale = false;
      const frame = this.position;
      try {
        const picture = await this.link.ask("frame", { frame });
        // During a scrub any frame is better than none. After `stop`, only the wanted one is.
        if (!this.isPlaying && (this.#isStale || frame === this.position)) this.#display(picture);
        picture.bitmap.close();
      } catch (error) {
        if (!this.link.closed && frame !== this.shown) toast(error.message);
        if (!this.#isStale) this.stop();
      }
    }
  }

  #interrupt() {
    this.#turn++;
    this.isPlaying = this.isFollowing = this.#isStale = false;
  }

  #show(picture) {
    this.position = picture.record.frame;
    this.#display(picture);
  }

  #display(picture) {
    this.shown = picture.record.frame;
    this.on.picture(picture);
    this.on.change();
  }

  #nearest(frame) {
    const { first, last, every } = this.file;
    return first + every * Math.round((clamp(frame, first, last) - first) / every);
  }
}
