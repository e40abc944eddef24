// Zones, lines, ignored regions and the calibration as TOML, for --zones and for a launch file.

import { html } from "./dom.js";

// All are in the scene's pixels. A launch file's tables have the `prefix` of their stream.
export function tomlOf(zones, calibration, prefix = "") {
  const tables = zones.map(({ kind, table, corners }) => {
    const shape = { [kind === "lines" ? "points" : "polygon"]: corners };
    return [`[[${prefix}${kind}]]`, { ...table, ...shape }];
  });
  if (calibration) tables.push([`[${prefix}${calibration.kind}]`, calibration.table]);
  return tables.map(([head, table]) => [head, ...pairsOf(table), ""].join("\n")).join("\n");
}

export function saveZoneFile(text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/toml" }));
  html("a", { href, download: "zones.toml" }).click();
}

// JSON's strings, numbers and arrays are TOML's too, once DEL is escaped.
function pairsOf(table) {
  const isTable = (value) => typeof value === "object" && !Array.isArray(value);
  const textOf = (value) =>
    isTable(value) ? `{ ${pairsOf(value).join(", ")} }` : JSON.stringify(value);
  return Object.entries(table)
    .filter(([, value]) => value !== null)
    .map(([key, value]) => `${key} = ${textOf(value).replaceAll("\x7f", "\\u007f")}`);
}
