// The list of objects on the frame on show.

import { fill, fromTemplate, mirror, percent, reporting } from "./dom.js";
import { coloured, isDoubted, isUnconfirmed } from "./stage.js";

const MAX_ABSENT = 8; // With more objects in a file, the timeline is the place to choose one.

function notesOn(object) {
  const { identity, stationary } = object;
  const notes = [
    identity !== undefined && `identity ${percent(identity)}`,
    isUnconfirmed(object) && "unconfirmed",
    stationary && "stationary",
  ];
  return notes.filter(Boolean).join(" · ");
}

// `known` are all objects of a file, so that one can be marked on a frame that lacks it.
export function showObjects(view, record, known = []) {
  const { selected } = view.stage;
  const absent = known.filter(({ id }) => known.length <= MAX_ABSENT || id === selected);
  const status = record?.pending ? "not tracked yet" : "not on this frame";
  const objects = new Map(absent.map(({ id, label }) => [id, { id, label, status }]));
  for (const object of record?.objects ?? []) objects.set(object.id, object);
  const actions = {
    select: (id) => view.select(id === view.stage.selected ? null : id),
    correct: (id) => view.correct(id),
    end: (id) => view.remove(id, view.stage.record.frame),
    remove: (id) => view.remove(id),
  };
  const make = ({ id }) => {
    const row = coloured(fromTemplate("object-row"), id);
    fill(row, { badge: id });
    row.querySelector("[data-do=end]").hidden = !view.editor;
    const actionOf = ({ target }) => target.closest("[data-do]")?.dataset.do ?? "select";
    row.onclick = reporting((event) => actions[actionOf(event)](id));
    return row;
  };
  const update = (row, object) => {
    const { id, label, confidence } = object;
    const status = object.hidden ? "hidden" : object.status;
    if (row.dataset.status !== status) row.dataset.status = status;
    row.querySelector("[data-do=correct]").disabled = !view.tool;
    row.classList.toggle("selected", id === selected);
    const sureness = record?.fixed?.includes(id) ? "◆ marked" : confidence && percent(confidence);
    row.classList.toggle("doubted", isDoubted(object) || isUnconfirmed(object));
    fill(row, { label: label ?? "", status, confidence: sureness || "", notes: notesOn(object) });
    row.querySelector(".gauge span").style.transform = `scaleX(${confidence ?? 0})`;
  };
  const sorted = [...objects.values()].sort((one, other) => one.id - other.id);
  mirror(view.ui.objects, sorted, (object) => object.id, make, update);
}
