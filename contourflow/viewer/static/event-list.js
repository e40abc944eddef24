// The latest events, newest first, with their snapshots.

import { dayAndTime, isToday, timeOfDay } from "./clock.js";
import {
  duration,
  fill,
  fromTemplate,
  mirror,
  percent,
  reporting,
  setText,
  timecode,
} from "./dom.js";
import { coloured } from "./stage.js";
import { namedSidesOf, WAYS } from "./totals.js";

const CLOCK_TIME = 1e9; // Later times count from 1970, as a camera's do.

function wordsOf({ type, id, label, zone, line, to, direction, seconds, stationary }, lines) {
  const stay = seconds == null ? "" : ` after ${duration(seconds)}`;
  const table = lines.find(({ name }) => name === line);
  const seen = table && namedSidesOf(table).find(({ side }) => side === to);
  // Without its line, nothing says which way a side lay.
  const way = direction && direction !== to ? direction : seen && WAYS[seen.way].words;
  const deed = {
    enter: stationary ? `was already in ${zone}` : `entered ${zone}`,
    leave: `left ${zone}${stay}`,
    stay: `is still in ${zone}${stay}`,
    cross: `crossed ${line}${way ? `: ${way}` : ""}`,
  }[type];
  return `${label ?? "object"} ${id} ${deed}`;
}

function whenOf(view, { frame, time }) {
  if (view.editor) return `${timecode(time)} · frame ${frame}`;
  const age = (view.latest ? view.now : time > CLOCK_TIME ? Date.now() / 1000 : NaN) - time;
  // A feed's clock begins again with its source.
  const ago = age > -1 && `${duration(Math.max(age, 0))} ago`;
  const clock = time > CLOCK_TIME && (isToday(time) ? timeOfDay(time) : dayAndTime(time));
  return [clock, ago].filter(Boolean).join(" · ") || `frame ${frame}`;
}

// On a file an event leads to its frame, and on a feed to its snapshot.
export function showEvents(view, events) {
  const { ui } = view;
  const make = (event) => {
    const row = coloured(fromTemplate("event-row"), event.id);
    const image = row.querySelector("img");
    image.onerror = () => image.removeAttribute("src"); // The size cap may have deleted it.
    if (event.snapshot) image.src = view.link.addressOf("snapshot", { path: event.snapshot });
    row.querySelector("button").onclick = reporting(() => {
      if (view.editor) return view.editor.seek(event.frame);
      if (!image.src) return;
      ui.snapshotImage.src = image.src;
      setText(ui.snapshotTitle, row.querySelector(".words").textContent);
      ui.snapshot.showModal();
    });
    return row;
  };
  const update = (row, event) => {
    const score = event.score < 1 ? ` · ${percent(event.score)} sure` : "";
    fill(row, { words: wordsOf(event, view.status.lines), when: whenOf(view, event) + score });
  };
  mirror(ui.events, events.toReversed(), JSON.stringify, make, update);
}
