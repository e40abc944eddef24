// Turns the mouse, a pen or a finger on the picture into gestures, for the tool in use.
//
// A tool may have hover(point), press(gesture), drag(gesture), click(gesture), release(gesture)
// and abandon(). A gesture ends in one of the last three. It has `from`, `to`, `reach` (how near
// counts as a hit, in pixels of the screen), `isTouch`, `isOpposite` (Shift or the right button)
// and `isRepeat` (the second of a double click).

import { reporting } from "./dom.js";
import { press } from "./double-click.js";

export function listenForGestures(stage, currentTool) {
  let gesture = null;

  function abandon() {
    gesture?.tool.abandon?.();
    gesture = null;
  }

  function down(event, point) {
    if (!event.isPrimary) return abandon(); // A second finger means a pinch to zoom.
    if (![0, 2].includes(event.button)) return;
    const { previous, reach, isTouch, isOpposite } = press;
    if (previous && !stage.element.contains(previous)) return;
    stage.element.setPointerCapture(event.pointerId);
    const how = { reach, isTouch, isOpposite, isRepeat: Boolean(previous) };
    gesture = { tool: currentTool(), from: point, to: point, ...how };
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
    return ended.hasMoved ? ended.tool.release?.(ended) : ended.tool.click?.(ended);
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
