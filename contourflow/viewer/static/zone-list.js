// The list of zones, lines and ignored regions, with their totals.

import { fill, fromTemplate, mirror, reporting, sentence, setText } from "./dom.js";
import { countsOf, summaryOf, totalOf, zoneKey, zonesIn } from "./totals.js";
import { saveZoneFile, tomlOf } from "./zone-file.js";

export function showZones(view, zones, totals) {
  const { ui } = view;
  // A row outlives its zone's corners, which move when a feed's scene is set anew.
  const present = (zone) => zonesIn(view.status).find((each) => zoneKey(each) === zoneKey(zone));
  const problemOf = new Map(Object.entries(view.status.label_problems));
  const make = (zone) => {
    const row = fromTemplate("zone-row");
    row.dataset.kind = zone.kind;
    row.querySelector("use").setAttribute("href", `icons.svg#${zone.kind}`);
    fill(row, { name: zone.table.name || "ignored" });
    row.querySelector("[data-do=edit]").onclick = reporting(() => view.editZone(present(zone)));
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
    fill(row, { totals: summaryOf(zone, totals), labels: byLabel.join(view.editor ? "\n" : " · "), warning });
  });
  const { calibration } = view.units;
  setText(ui.zoneToml, tomlOf(zones, calibration, `streams.${view.link.stream}.`));
  ui.saveZones.onclick = () => saveZoneFile(tomlOf(zones, calibration));
  ui.zoneExport.hidden = !zones.length && !calibration;
}
