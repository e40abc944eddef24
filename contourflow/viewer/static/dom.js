// Small helpers. Text only ever goes into textContent, so that names stay text.

export const byId = (id) => document.getElementById(id);
export const fromTemplate = (id) => byId(id).content.firstElementChild.cloneNode(true);
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const ring = (points) => `M${points.join("L")}Z`;

export function svg(name, attributes = {}) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  return element;
}

export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Keeps one child for each item. Children are reused, so a button outlives the click on it.
export function mirror(parent, items, keyOf, make, update) {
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

let toastTimer;

export function toast(text) {
  Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (byId("toast").hidden = true), 6000);
}
