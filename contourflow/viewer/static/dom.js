// Small helpers. Text only ever goes into textContent, so that names stay text.

const CLOCK_TIME = 1e9;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
export const capital = (text) => text[0].toUpperCase() + text.slice(1);
export const sentence = (text) => capital(text).replace(/[\w)]$/, "$&.");
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

export const fromTemplate = (id) =>
  document.getElementById(id).content.firstElementChild.cloneNode(true);

// Replaces the page with fresh copies of the header and a template, and gives their elements by
// id, in camel case. Whatever still holds the last page's elements can no longer show anything.
export function mount(id) {
  const root = document.getElementById("app");
  root.className = id;
  root.replaceChildren(
    ...["header", id].map((each) => document.getElementById(each).content.cloneNode(true)),
  );
  const keyOf = (element) => element.id.replace(/-(.)/g, (_, letter) => letter.toUpperCase());
  return Object.fromEntries([...root.querySelectorAll("[id]")].map((each) => [keyOf(each), each]));
}

export const html = (name, properties = {}) =>
  Object.assign(document.createElement(name), properties);

export function svg(name, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Sets the text of descendants by their class.
export function fill(element, texts) {
  for (const [name, text] of Object.entries(texts)) {
    setText(element.querySelector(`.${name}`), String(text));
  }
}

// Keeps one child for each item. Children are reused, so a button outlives the click on it.
export function mirror(parent, items, keyOf, make, update = () => {}) {
  const spare = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  const children = items.map((item) => {
    const key = String(keyOf(item));
    const child = spare.get(key) ?? make(item);
    if (!spare.delete(key)) child.dataset.key = key;
    update(child, item);
    return child;
  });
  for (const child of spare.values()) child.remove();
  children.forEach((child, at) => {
    if (parent.children[at] !== child) parent.insertBefore(child, parent.children[at] ?? null);
  });
}

// Brings a child into view, without scrolling the page as scrollIntoView would.
export function scrollWithin(parent, child) {
  const [outer, inner] = [parent, child].map((each) => each.getBoundingClientRect());
  parent.scrollTop += clamp(0, inner.bottom - outer.bottom, inner.top - outer.top);
}

// With --start-time, a file's times count from 1970.
export function timecode(seconds) {
  if (seconds > CLOCK_TIME) return new Date(1000 * seconds).toLocaleTimeString();
  const tenths = Math.round(10 * seconds);
  return `${Math.floor(tenths / 600)}:${((tenths % 600) / 10).toFixed(1).padStart(4, "0")}`;
}

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

let toastTimer;

// An "alert" says what went wrong, and a "status" what was done.
export function toast(text, role = "alert") {
  const element = document.getElementById("toast");
  element.setAttribute("role", role);
  Object.assign(element, { textContent: sentence(text), hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (element.hidden = true), 6000);
}

// Wraps what the user set off, so that the reason shows if it is refused.
export const reporting =
  (action) =>
  async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      toast(error.message);
    }
  };
