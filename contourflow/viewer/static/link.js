// The socket to the view node, for one stream. It reconnects until it is closed.

import { sleep } from "./dom.js";

const STATUS_PERIOD_MS = 500;
// Without a status for so long, the page says so, and then connects again.
const DOUBT_MS = 4000;
const SILENCE_MS = 12000;
const RETRY_MS = 700;
const NEWLINE = 10;

export class Link {
  #socket = null;
  #waiting = new Map();
  #lastId = 0;
  #timers = {};

  // `on.status` gets each status, and `on.lost` hears of each lost connection.
  // `on.labels` may give the labels that objects have, against which those of zones are checked.
  constructor(stream, on) {
    Object.assign(this, { stream, on, closed: false });
    this.#open();
  }

  close() {
    this.closed = true;
    this.#drop();
  }

  // An image comes as { record, bitmap }.
  ask(ask, fields = {}) {
    return new Promise((resolve, reject) => {
      if (this.#socket?.readyState !== WebSocket.OPEN) throw new Error("Not connected.");
      this.#waiting.set(++this.#lastId, { resolve, reject });
      this.#socket.send(JSON.stringify({ id: this.#lastId, ask, ...fields }));
    });
  }

  // Asks for the status now, since a command has changed it.
  async refresh() {
    const status = await this.ask("status", { labels: this.on.labels?.() }).catch(() => null);
    if (status && !this.closed) this.on.status(status);
  }

  // Shows the newest images for as long as `isWanted`. Each is asked for after the last was shown.
  async watch(show, { small = false, isWanted = () => true } = {}) {
    while (!this.closed && isWanted()) {
      const picture = await this.ask("picture", { small }).catch(() => null);
      if (picture) {
        await new Promise(requestAnimationFrame); // It never comes in a hidden tab.
        if (!this.closed && isWanted()) show(picture);
        picture.bitmap.close();
      } else {
        await sleep(this.#socket?.readyState === WebSocket.CONNECTING ? 30 : RETRY_MS);
      }
    }
  }

  addressOf(path, query) {
    return `${path}?${new URLSearchParams({ stream: this.stream, ...query })}`;
  }

  #open() {
    const url = new URL(this.addressOf("socket"), location.href.replace(/^http/, "ws"));
    const socket = new WebSocket(url);
    this.#socket = socket;
    socket.binaryType = "arraybuffer";
    socket.onopen = () => this.#poll(socket);
    socket.onmessage = ({ data }) => this.#receive(data);
    socket.onclose = () => this.#retry();
    this.#expectAnswer();
  }

  #receive(data) {
    const { id, result, error } = typeof data === "string" ? JSON.parse(data) : unpack(data);
    const waiter = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (error) waiter?.reject(new Error(error));
    else waiter?.resolve(result);
  }

  async #poll(socket) {
    // A hidden tab asks once, so that the run knows that its page is open.
    for (let isFirst = true; socket === this.#socket; isFirst = false) {
      if (isFirst || !document.hidden) {
        this.#expectAnswer();
        await this.refresh();
        if (socket === this.#socket) this.#clearTimers();
      }
      await sleep(STATUS_PERIOD_MS);
    }
  }

  // A phone that changes networks leaves a socket that is dead, but never closes.
  #expectAnswer() {
    this.#clearTimers();
    this.#timers.doubt = setTimeout(() => this.on.lost(), DOUBT_MS);
    this.#timers.silence = setTimeout(() => this.#retry(), SILENCE_MS);
  }

  #retry() {
    this.#drop();
    this.on.lost();
    this.#timers.retry = setTimeout(() => this.#open(), RETRY_MS);
  }

  #clearTimers() {
    Object.values(this.#timers).forEach(clearTimeout);
    this.#timers = {};
  }

  #drop() {
    this.#clearTimers();
    if (this.#socket) {
      this.#socket.onopen = this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = null;
    for (const { reject } of this.#waiting.values()) reject(new Error("The connection was lost."));
    this.#waiting.clear();
  }
}

// The request's id on a line, the record on a line, and the JPEG.
function unpack(data) {
  const bytes = new Uint8Array(data);
  const end = bytes.indexOf(NEWLINE, bytes.indexOf(NEWLINE) + 1);
  const lines = new TextDecoder().decode(bytes.subarray(0, end)).split("\n");
  const [id, record] = lines.map((line) => JSON.parse(line));
  const decoding = createImageBitmap(new Blob([bytes.subarray(end + 1)]));
  return { id, result: decoding.then((bitmap) => ({ record, bitmap })) };
}
