// A tool's states, for undo and redo before anything is applied.

export class History {
  #states;
  #at = 0;

  constructor(first) {
    this.#states = [first];
  }

  get now() {
    return this.#states[this.#at];
  }

  push(state) {
    this.#states.splice(++this.#at, Infinity, state);
  }

  can(way) {
    return way === "undo" ? this.#at > 0 : this.#at < this.#states.length - 1;
  }

  travel(way) {
    if (this.can(way)) this.#at += way === "undo" ? -1 : 1;
  }
}
