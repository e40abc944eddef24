// A double click does what one click does. Its second click would otherwise act again, or land on
// whatever the first has brought under the pointer: the next row, a dialog, another camera.

import { distance } from "./shapes.js";

const DOUBLE_CLICK_MS = 500;
const REACH_PX = { mouse: 6, touch: 12 };
const REPEATABLE = "[data-repeats], input, select";

// The press that is under way, or the last one. `previous` is the target of the click that it
// repeats, if it does.
export let press = {};

export function guardDoubleClicks() {
  let lastClick = null;
  const listen = (type, listener) => addEventListener(type, listener, { capture: true });
  const isNear = ({ at }, event) => distance(at, [event.clientX, event.clientY]) <= press.reach;

  listen("pointerdown", (event) => {
    const isTouch = event.pointerType === "touch";
    press = {
      target: event.target,
      at: [event.clientX, event.clientY],
      reach: REACH_PX[isTouch ? "touch" : "mouse"],
      isTouch,
      isOpposite: event.shiftKey || event.button === 2,
    };
    const isSoon = event.timeStamp - lastClick?.time < DOUBLE_CLICK_MS;
    if (isSoon && lastClick.isOpposite === press.isOpposite && isNear(lastClick, event)) {
      press.previous = lastClick.target;
    }
    press.isOnRepeatable = event.target.closest(REPEATABLE)?.contains(lastClick?.target ?? null);
  });
  listen("pointerup", (event) => {
    lastClick = press.at && isNear(press, event) ? { ...press, time: event.timeStamp } : null;
  });
  listen("keydown", () => (press = { ...press, previous: null }));
  listen("click", (event) => {
    // The system counts a mouse's clicks, by the user's own setting. Not every browser counts taps.
    const isSecond = event.detail > 1 || (event.detail && press.isTouch && press.previous);
    if (!isSecond || press.isOnRepeatable) return;
    event.preventDefault();
    event.stopPropagation();
  });
  // A click beside a dialog closes it.
  listen("cancel", (event) => press.previous && event.preventDefault());
}
