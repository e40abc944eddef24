// The filters. They are kept in the address, so that Back and a bookmark work.

import { clockOf, dayOf, TIME_ZONE, timeAt, today } from "./clock.js";
import { mirror } from "./dom.js";

const MIDNIGHT = "00:00";
// Without a `day` the page follows the calendar. Several `days` end with that one.
const TIMES = { day: "", days: "1", from: MIDNIGHT, to: MIDNIGHT };
const DEFAULTS = { ...TIMES, stream: "", label: "", zone: "" };

export class Filter {
  #by = null;

  constructor(ui, onChange) {
    Object.assign(this, { ui, onChange, fields: ui.filters.elements });
    ui.filters.onsubmit = (event) => event.preventDefault();
    ui.filters.onchange = ({ target }) => {
      if (target.validity.valid) this.set({ [target.name]: target.value });
    };
    ui.earlier.onclick = () => this.#shift(-1);
    ui.later.onclick = () => this.#shift(1);
    ui.wholeDay.onclick = () => this.set({ from: MIDNIGHT, to: MIDNIGHT });
    for (const button of ui.by.children) {
      button.onclick = () => {
        this.#by = button.value;
        this.#changed();
      };
    }
    addEventListener("popstate", () => this.#changed());
  }

  get values() {
    const query = new URLSearchParams(location.search);
    const valueFor = ([name, usual]) => [name, query.get(name) || usual];
    const values = Object.fromEntries(Object.entries(DEFAULTS).map(valueFor));
    return { ...values, day: values.day || today() };
  }

  // Hours that do not end later than they begin go on past midnight, as a night does.
  get span() {
    const { day, days, from, to } = this.values;
    if (days !== "1") return [timeAt(day, MIDNIGHT, 1 - days), timeAt(day, MIDNIGHT, 1)];
    return [timeAt(day, from), timeAt(day, to, to <= from ? 1 : 0)];
  }

  get by() {
    return this.#by ?? (this.values.days === "1" ? "hour" : "day");
  }

  // As the server takes it.
  get query() {
    const { stream, label, zone } = this.values;
    const [start, end] = this.span;
    return new URLSearchParams({ stream, label, zone, start, end, by: this.by, tz: TIME_ZONE });
  }

  set(changes, { replace = false } = {}) {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries(changes)) {
      const isUsual = value === DEFAULTS[name] || (name === "day" && value === today());
      if (isUsual) query.delete(name);
      else query.set(name, value);
    }
    if ("days" in changes) this.#by = null;
    history[replace ? "replaceState" : "pushState"](null, "", query.size ? `?${query}` : "review");
    this.#changed();
  }

  // To an hour or a day.
  narrow(start, end) {
    this.set({ day: dayOf(start), days: "1", from: clockOf(start), to: clockOf(end) });
  }

  // `names` has the choices for the `stream`, the `label` and the `zone`.
  showChoices(names) {
    for (const [name, choices] of Object.entries(names)) {
      const [select, value] = [this.fields[name], this.values[name]];
      select[0].dataset.key = "";
      const offered = [...new Set(["", ...choices, value])];
      mirror(select, offered, String, (each) => new Option(each, each));
      select.value = value;
      select.classList.toggle("set", value !== "");
    }
  }

  show() {
    const { ui, fields, values } = this;
    for (const name of Object.keys(TIMES)) {
      const isHalfTyped = fields[name].matches(":focus:invalid");
      if (fields[name].value !== values[name] && !isHalfTyped) fields[name].value = values[name];
    }
    ui.hours.hidden = values.days !== "1";
    ui.wholeDay.disabled = values.from === MIDNIGHT && values.to === MIDNIGHT;
    for (const button of ui.by.children) button.ariaPressed = button.value === this.by;
  }

  #shift(direction) {
    const { day, days } = this.values;
    this.set({ day: dayOf(timeAt(day, "12:00", direction * days)) });
  }

  #changed() {
    this.show();
    this.onChange();
  }
}
