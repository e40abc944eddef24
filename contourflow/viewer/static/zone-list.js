// The list of zones, lines and ignored regions, with their totals.

import { fill, fromTemplate, mirror, reporting, sentence, setText } from "./dom.js";
import { countsOf, summaryOf, totalOf, zoneKey } from "./totals.js";

export function showZones(view, zones, totals) {
  const { ui } = view;
  const problemOf = new Map(Object.entries(view.status.label_problems));
  const make = (zone) => {
    const row = fromTemplate("zone-row");
    row.dataset.kind = zone.kind;
    row.querySelector("use").setAttribute("href", `icons.svg#${zone.kind}`);
    fill(row, { name: zone.table.name || "ignored" });
    row.querySelector("[data-do=edit]").onclick = reporting(() => view.editZone(zone));
    row.querySelector("[data-do=delete]").onclick = reporting(() => view.deleteZone(zone));
    return row;
  };
  mirror(ui.zoneList, zones, zoneKey, make, (row, zone) => {
    row.querySelector("[data-do=edit]").disabled = !view.tool;
    const total = totalOf(zone, totals);
    const byLabel = Object.entries(total?.labels ?? {}).map(
      ([label, counts]) => `${label}: ${countsOf(zone, counts, total)}`,
    );
    const problems = (zone.table.labels ?? []).map((label) => problemOf.get(label));
    const warning = problems.filter(Boolean).map(sentence).join("\n");
    fill(row, { totals: summaryOf(zone, totals), labels: byLabel.join("\n"), warning });
  });
  setText(ui.zoneToml, zones.map((zone) => tomlOf(view.link.stream, zone)).join("\n\n"));
  ui.zoneExport.hidden = !zones.length;
}

function tomlOf(stream, { kind, table }) {
  return [`[[streams.${stream}.${kind}]]`, ...pairsOf(table)].join("\n");
}

// JSON's strings, numbers and arrays are TOML's too.
function pairsOf(table) {
  const isTable = (value) => typeof value === "object" && !Array.isArray(value);
  const textOf = (value) =>
    isTable(value) ? `{ ${pairsOf(value).join(", ")} }` : JSON.stringify(value);
  return Object.entries(table)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => `${key} = ${textOf(value)}`);
}
