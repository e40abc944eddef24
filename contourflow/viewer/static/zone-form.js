// The name and options of the zone or line that is being drawn. A form is the text of its fields.

import { capital, setText } from "./dom.js";
import { sidesOf } from "./shapes.js";
import { namedSidesOf, WAYS } from "./totals.js";

const FIELDS = ["Name", "Labels", "Anchor", "Seconds", "Stay", "Left", "Right"];
const SIDE_FIELDS = { left: "Left", right: "Right" };

export function formOf(table) {
  const sides = table.points ? namedSidesOf(table) : [];
  const nameOf = (wanted) => sides.find(({ side }) => side === wanted)?.name ?? "";
  return {
    Name: table.name ?? "",
    Labels: table.labels?.join(", ") ?? "",
    Anchor: table.anchor ?? "",
    Seconds: String(table.min_seconds || ""),
    Stay: String(table.stay_seconds ?? ""),
    Left: nameOf("left"),
    Right: nameOf("right"),
  };
}

// Defaults are left out. Keys of `old` that the form does not show are kept.
export function tableOf(kind, { corners, form }, old) {
  const number = (text) => (text ? Number(text) : undefined);
  const shape = { [kind === "lines" ? "points" : "polygon"]: corners };
  const table = { ...old, ...shape, name: form.Name.trim() };
  if (kind === "ignore") return table;
  const labels = form.Labels.split(",").map((label) => label.trim());
  // A launch file's label may hold a comma.
  if (form.Labels !== formOf(table).Labels) table.labels = labels.filter(Boolean);
  table.anchor = form.Anchor || undefined;
  table.min_seconds = number(form.Seconds);
  if (kind === "zones") return { ...table, stay_seconds: number(form.Stay) };
  const names = sidesOf(corners).map(({ side, way }) => {
    const name = form[SIDE_FIELDS[side]].trim();
    return [side, name && name !== way ? name : side];
  });
  const isNamed = names.some(([side, name]) => name !== side);
  return { ...table, directions: isNamed ? Object.fromEntries(names) : undefined };
}

export function listenToZoneForm(ui, onInput) {
  for (const field of FIELDS) {
    ui[`zone${field}`].oninput = ({ target }) => onInput(field, target.value);
  }
}

// With no `kind`, the form is hidden.
export function showZoneForm(ui, kind, { corners, form } = {}) {
  ui.zoneName.hidden = !kind;
  ui.zoneOptions.hidden = !kind || kind === "ignore";
  if (!kind) return;
  ui.zoneStayRow.hidden = kind !== "zones";
  ui.zoneSides.hidden = kind !== "lines" || corners.length < 2;
  for (const field of FIELDS) ui[`zone${field}`].value = form[field];
  if (ui.zoneSides.hidden) return;
  sidesOf(corners).forEach(({ side, way }, at) => {
    const input = ui[`zone${SIDE_FIELDS[side]}`];
    setText(input.previousSibling, `${WAYS[way].arrow} ${capital(WAYS[way].words)}`);
    input.placeholder = `${way}, or: ${["out", "in"][at]}`;
    input.parentElement.style.order = at;
  });
}
