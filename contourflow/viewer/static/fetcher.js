// Fetches something again whenever its revision changes, one request at a time.

import { sleep } from "./dom.js";

const PAUSE_MS = 700;
const BUSY_SHARE = 0.2; // Of the time, at most, since many objects make a request slow.

export class Fetcher {
  idle = null; // While it is at work, a promise of the end.
  #wanted = null;
  #fetched = null;

  constructor(fetch, pauseMs = PAUSE_MS) {
    Object.assign(this, { fetch, pauseMs });
  }

  want(revision) {
    this.#wanted = revision;
    this.idle ??= this.#catchUp().finally(() => (this.idle = null));
  }

  async #catchUp() {
    while (this.#fetched !== this.#wanted) {
      const [revision, began] = [this.#wanted, performance.now()];
      try {
        await this.fetch();
      } catch {
        return; // The next status brings another try.
      }
      this.#fetched = revision;
      const tookMs = performance.now() - began;
      if (this.pauseMs) await sleep(Math.max(this.pauseMs, tookMs / BUSY_SHARE));
    }
  }
}
