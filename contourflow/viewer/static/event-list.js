// The latest events, newest first, with their snapshots.

import { fill, fromTemplate, mirror, reporting, setText, timecode } from "./dom.js";
import { coloured } from "./stage.js";

function wordsOf({ type, id, label, zone, line, to, direction, seconds }) {
  const stay = seconds == null ? "" : ` after ${duration(seconds)}`;
  const deed = {
    enter: `entered ${zone}`,
    leave: `left ${zone}${stay}`,
    stay: `is still in ${zone}${stay}`,
    cross: `crossed ${line}: ${direction ?? `to the ${to}`}`,
  }[type];
  return `${label ?? "object"} ${id} ${deed}`;
}

function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function whenOf(view, { frame, time }) {
  if (view.editor) return `${timecode(time)} · frame ${frame}`;
  const age = view.latest?.time - time;
  // A feed's clock begins again with its source.
  return age > -1 ? `${duration(Math.max(age, 0))} ago` : `frame ${frame}`;
}

// On a file an event leads to its frame, and on a feed to its snapshot.
export function showEvents(view, events) {
  const { ui } = view;
  const make = (event) => {
    const row = coloured(fromTemplate("event-row"), event.id);
    const image = row.querySelector("img");
    fill(row, { words: wordsOf(event) });
    image.onerror = () => image.removeAttribute("src"); // The size cap may have deleted it.
    if (event.snapshot) image.src = view.link.addressOf("snapshot", { path: event.snapshot });
    row.querySelector("button").onclick = reporting(() => {
      if (view.editor) return view.editor.seek(event.frame);
      if (!image.src) return;
      ui.snapshotImage.src = image.src;
      setText(ui.snapshotTitle, wordsOf(event));
      ui.snapshot.showModal();
    });
    return row;
  };
  const update = (row, event) => fill(row, { when: whenOf(view, event) });
  mirror(ui.events, events.toReversed(), JSON.stringify, make, update);
}
