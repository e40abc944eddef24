// The keyboard. The dialog "shortcuts" in index.html lists these keys.

import { reporting } from "./dom.js";

const TOOLS = { p: "pick", x: "exclude", r: "box", b: "brush", e: "erase" };
const ZONE_TOOLS = { z: "zones", l: "lines", i: "ignore" };
const modes = Object.entries({ ...TOOLS, ...ZONE_TOOLS });
const removeSelected = (view) => view.stage.selected && view.remove(view.stage.selected);

// Each takes the stream's view, and whether Shift is held.
const KEYS = {
  ...Object.fromEntries(modes.map(([key, mode]) => [key, (view) => view.setMode(mode)])),
  enter: (view) => view.apply(),
  escape: (view) => view.cancel(),
  backspace: (view) => view.tool.removeCorner?.(),
  delete: (view) => (view.tool.removeCorner ? view.tool.removeCorner() : removeSelected(view)),
  c: (view) => view.objects.act("correct"),
  j: (view) => view.editor && view.objects.act("merge"),
  w: (view) => view.editor && view.objects.act("swap"),
  s: (view) => view.editor && view.objects.act("split"),
  t: (view) => view.ui.showTags.click(),
  "[": (view) => view.ui.brushSize.stepDown(4),
  "]": (view) => view.ui.brushSize.stepUp(4),
  "+": (view) => view.zoom.by(1),
  "=": (view) => view.zoom.by(1),
  "-": (view) => view.zoom.by(-1),
  0: (view) => view.zoom.reset(),
  "?": (view) => view.ui.shortcuts.showModal(),
  " ": (view) => view.editor?.togglePlay(),
  arrowleft: (view, shift) => view.editor?.step(-1, shift),
  arrowright: (view, shift) => view.editor?.step(1, shift),
  home: (view) => view.editor?.seek(0),
  end: (view) => view.editor?.seek(Infinity),
  n: (view, shift) => view.editor?.jump("doubtful", shift ? -1 : 1),
  m: (view, shift) => view.editor?.jump("marked", shift ? -1 : 1),
};
const CONTROL_KEYS = {
  z: (view, shift) => view.travel(shift ? "redo" : "undo"),
  y: (view) => view.travel("redo"),
};
// Any other key acts once, however long it is held.
const REPEATING = new Set("arrowleft arrowright [ ] + = - n m z y".split(" "));
const BUTTONS = "button, [type=checkbox]";

function belongsToControl({ key, target }) {
  if (target.matches("button, summary, a")) return [" ", "Enter"].includes(key);
  if (target.matches("[type=checkbox]")) return key === " ";
  if (target.matches("#brush-size")) return key.startsWith("Arrow");
  return target.matches("input:not([type=range]), select") && !["Enter", "Escape"].includes(key);
}

export function listenForKeys(currentView) {
  const onKey = (event) => {
    const view = currentView();
    const keys = event.ctrlKey || event.metaKey ? CONTROL_KEYS : event.altKey ? {} : KEYS;
    const key = event.key?.toLowerCase();
    const action = keys[key];
    if (!action || !view?.tool || belongsToControl(event)) return;
    if (document.querySelector("dialog[open]")) return;
    event.preventDefault();
    if (!event.repeat || REPEATING.has(key)) return action(view, event.shiftKey);
  };
  addEventListener("keydown", reporting(onKey));
  // A button that kept the focus after a click would take Space and Enter.
  addEventListener("click", (event) => event.detail && event.target.closest(BUTTONS)?.blur());
}
