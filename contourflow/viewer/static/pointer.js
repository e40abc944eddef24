// Turns the mouse, a pen or a finger on the picture into gestures, for the tool in use.
//
// A tool may have hover(point), press(gesture), drag(gesture), click(gesture), release(gesture)
// and abandon(). A gesture ends in one of the last three. It has `from`, `to`, `reach` (how near
// counts as a hit, in pixels of the screen), `isTouch` and `isOpposite` (Shift or the right button).

import { reporting } from "./dom.js";

const CLICK_REACH_PX = { mouse: 6, touch: 12 };
const DOUBLE_CLICK_MS = 500;

export function listenForGestures(stage, currentTool) {
  let gesture = null;
  let lastClick = null;

  function abandon() {
    gesture?.tool.abandon?.();
    gesture = null;
  }

  function down(event, point) {
    if (!event.isPrimary) return abandon(); // A second finger means a pinch to zoom.
    if (![0, 2].includes(event.button)) return;
    stage.element.setPointerCapture(event.pointerId);
    const isTouch = event.pointerType === "touch";
    const reach = CLICK_REACH_PX[isTouch ? "touch" : "mouse"];
    const isOpposite = event.shiftKey || event.button === 2;
    gesture = { tool: currentTool(), from: point, to: point, reach, isTouch, isOpposite };
    return gesture.tool.press?.(gesture);
  }

  function move(event, point) {
    if (!event.isPrimary) return;
    currentTool().hover?.(point);
    if (gesture?.tool !== currentTool()) return;
    gesture.to = point;
    gesture.hasMoved ||= !stage.isNear(gesture.from, point, gesture.reach);
    return gesture.tool.drag?.(gesture);
  }

  function up(event, point) {
    if (!event.isPrimary || gesture?.tool !== currentTool()) return abandon();
    const ended = { ...gesture, to: point };
    gesture = null;
    if (ended.hasMoved) return ended.tool.release?.(ended);
    ended.isRepeat =
      event.timeStamp - lastClick?.at < DOUBLE_CLICK_MS &&
      lastClick.isOpposite === ended.isOpposite &&
      stage.isNear(lastClick.to, point, ended.reach);
    lastClick = { ...ended, at: event.timeStamp };
    return ended.tool.click?.(ended);
  }

  for (const [type, handle] of Object.entries({ down, move, up })) {
    const listener = (event) =>
      stage.record && currentTool() && handle(event, stage.pointOf(event));
    stage.element.addEventListener(`pointer${type}`, reporting(listener));
  }
  stage.element.onpointercancel = abandon;
  stage.element.onpointerleave = () => stage.showCursor();
  stage.element.oncontextmenu = (event) => event.preventDefault();
}
