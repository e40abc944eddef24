// Wires the pointer, the buttons and the keys to the page.

import { byId, toast } from "./dom.js";
import { Page } from "./page.js";

const page = new Page();
const stage = page.stage.element;

// Whatever is refused, the reason is shown.
const reporting = (action) => async (event) => {
  try {
    await action(event);
  } catch (error) {
    toast(error.message);
  }
};

function onPointer(type, step) {
  stage.addEventListener(
    type,
    reporting((event) => {
      if (!page.stage.record || event.button > 0) return;
      // A second finger means a pinch to zoom, not a shape.
      if (!event.isPrimary) return page.tool.abandon?.();
      if (step === "down") stage.setPointerCapture(event.pointerId);
      return page.tool[step]?.(page.stage.pointOf(event), event);
    }),
  );
}

function useTool(name) {
  const isListed = page.latest?.objects.some((object) => object.id === page.stage.selected);
  page.use(name, name === "brush" && isListed ? page.stage.selected : null);
}

function toggleErase() {
  byId("erase").setAttribute("aria-pressed", byId("erase").getAttribute("aria-pressed") !== "true");
}

const KEYS = {
  " ": () => page.togglePause(),
  Enter: () => page.tool.apply?.(),
  Escape: () => page.use("pick"),
  Backspace: () => page.tool.undo?.(),
  Delete: () => page.stage.selected && page.remove(page.stage.selected),
  e: toggleErase,
  p: () => useTool("pick"),
  b: () => useTool("brush"),
  z: () => useTool("zone"),
  l: () => useTool("line"),
};

onPointer("pointerdown", "down");
onPointer("pointermove", "move");
onPointer("pointerup", "up");
stage.addEventListener("pointercancel", () => page.tool.abandon?.());
for (const button of byId("tools").children) button.onclick = () => useTool(button.dataset.tool);
byId("pause").onclick = reporting(KEYS[" "]);
byId("apply").onclick = reporting(KEYS.Enter);
byId("cancel").onclick = KEYS.Escape;
byId("erase").onclick = toggleErase;
byId("streams").onchange = (event) => (location.hash = event.target.value);

addEventListener(
  "keydown",
  reporting((event) => {
    const { key, target } = event;
    const isTyping = target.matches("#place-name, select") && !["Enter", "Escape"].includes(key);
    const isPressing = target.matches("button, summary") && [" ", "Enter"].includes(key);
    if (!KEYS[key] || isTyping || isPressing || event.ctrlKey || event.metaKey || event.altKey)
      return;
    event.preventDefault();
    return KEYS[key]();
  }),
);
addEventListener("hashchange", () => page.open(location.hash.slice(1)));

// A cookie stands for the token by now, so it need not show in the address bar or the history.
history.replaceState(null, "", location.pathname + location.hash);
page.open(location.hash.slice(1));
