// The socket to the view node. Each picture is asked for only after the last one was shown.

import { toast } from "./dom.js";

const STATUS_PERIOD_MS = 500;
const SILENCE_MS = 8000;
const RETRY_MS = 700;
const NEWLINE = 10;

export class Link {
  #socket = null;
  #waiting = new Map();
  #lastId = 0;
  #timers = {};

  // `on` holds welcome, picture, status, ended and lost.
  constructor(on) {
    this.on = on;
  }

  open(stream) {
    this.#drop();
    this.stream = stream;
    const url = new URL("socket", location.href.replace(/^http/, "ws"));
    url.searchParams.set("stream", stream);
    const socket = (this.#socket = new WebSocket(url));
    socket.binaryType = "arraybuffer";
    socket.onmessage = ({ data }) => this.#receive(socket, data);
    socket.onclose = () => this.#retry();
    this.#expectAnswer();
  }

  ask(ask, fields = {}) {
    return new Promise((resolve, reject) => {
      if (this.#socket?.readyState !== WebSocket.OPEN) throw new Error("Not connected.");
      this.#waiting.set(++this.#lastId, { resolve, reject });
      this.#socket.send(JSON.stringify({ id: this.#lastId, ask, ...fields }));
    });
  }

  #receive(socket, data) {
    clearTimeout(this.#timers.silence);
    if (typeof data !== "string") return this.#show(socket, new Uint8Array(data));
    const message = JSON.parse(data);
    if (message.welcome) {
      this.on.welcome(message.welcome);
      this.#askForPicture(socket);
      this.#poll(socket);
    } else if (message.ended) {
      this.on.ended();
    } else {
      const waiter = this.#waiting.get(message.id);
      this.#waiting.delete(message.id);
      if ("error" in message) waiter?.reject(new Error(message.error));
      else waiter?.resolve(message.result);
    }
  }

  async #show(socket, packet) {
    try {
      const end = packet.indexOf(NEWLINE);
      const record = JSON.parse(new TextDecoder().decode(packet.subarray(0, end)));
      const bitmap = await createImageBitmap(new Blob([packet.subarray(end + 1)]));
      await new Promise(requestAnimationFrame); // Never comes in a hidden tab, which so asks no more.
      if (socket === this.#socket) this.on.picture(record, bitmap);
      bitmap.close();
    } finally {
      this.#askForPicture(socket);
    }
  }

  #askForPicture(socket) {
    if (socket.readyState === WebSocket.OPEN) socket.send('{"ask":"picture"}');
  }

  async #poll(socket) {
    while (socket === this.#socket) {
      if (!document.hidden) {
        this.#expectAnswer();
        await this.ask("status").then(this.on.status, (error) => {
          if (socket === this.#socket) toast(error.message);
        });
      }
      await new Promise((wake) => setTimeout(wake, STATUS_PERIOD_MS));
    }
  }

  // A phone that changes networks leaves a socket that is dead, but never closes.
  #expectAnswer() {
    clearTimeout(this.#timers.silence);
    this.#timers.silence = setTimeout(() => this.#retry(), SILENCE_MS);
  }

  async #retry() {
    this.#drop();
    this.on.lost();
    this.#timers.retry = setTimeout(() => this.open(this.stream), RETRY_MS);
    // A socket cannot tell why it was refused. After a change of token, the page can.
    const page = await fetch(".", { method: "HEAD" }).catch(() => null);
    if (page?.status === 401) location.reload();
  }

  #drop() {
    Object.values(this.#timers).forEach(clearTimeout);
    if (this.#socket) {
      this.#socket.onmessage = this.#socket.onclose = null;
      this.#socket.close();
    }
    this.#socket = null;
    for (const { reject } of this.#waiting.values()) reject(new Error("The connection was lost."));
    this.#waiting.clear();
  }
}
