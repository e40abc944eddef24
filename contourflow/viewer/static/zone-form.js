// The name and options of the zone or line that is being drawn. Defaults are left out of a table.

// With no `kind`, the form is hidden.
export function showZoneForm(ui, kind, table = {}) {
  ui.zoneName.hidden = !kind;
  ui.zoneOptions.hidden = !kind || kind === "ignore";
  for (const each of ui.zoneOptions.querySelectorAll("[data-kind]")) {
    each.hidden = each.dataset.kind !== kind;
  }
  ui.zoneName.value = table.name ?? "";
  ui.zoneLabels.value = table.labels?.join(", ") ?? "";
  ui.zoneAnchor.value = table.anchor ?? "";
  ui.zoneSeconds.value = table.min_seconds || "";
  ui.zoneStay.value = table.stay_seconds ?? "";
  ui.zoneLeft.value = table.directions?.left ?? "";
  ui.zoneRight.value = table.directions?.right ?? "";
}

// Keys of `old` that the form does not show are kept.
export function readZoneForm(ui, kind, old) {
  const text = (input) => input.value.trim();
  const number = (input) => (input.value ? Number(input.value) : undefined);
  const table = { ...old, name: text(ui.zoneName) };
  if (kind === "ignore") return table;
  const labels = ui.zoneLabels.value.split(",").map((label) => label.trim());
  table.labels = labels.some(Boolean) ? labels.filter(Boolean) : undefined;
  table.anchor = ui.zoneAnchor.value || undefined;
  table.min_seconds = number(ui.zoneSeconds);
  if (kind === "zones") return { ...table, stay_seconds: number(ui.zoneStay) };
  const [left, right] = [ui.zoneLeft, ui.zoneRight].map(text);
  const directions = left || right ? { left: left || "left", right: right || "right" } : undefined;
  return { ...table, directions };
}
