// A status's zones, lines and ignored regions, and their totals in words.

import { cornersOf, sidesOf } from "./shapes.js";

export const WAYS = {
  left: { arrow: "←", words: "to the left" },
  right: { arrow: "→", words: "to the right" },
  up: { arrow: "↑", words: "upwards" },
  down: { arrow: "↓", words: "downwards" },
};

// As `sidesOf`, with the user's `name` for each. A side without one is stored under its own.
export const namedSidesOf = ({ points, directions = {} }) =>
  sidesOf(points).map(({ side, way }) => {
    return { side, way, name: directions[side] === side ? undefined : directions[side] };
  });

// Each has a `kind`, its `table` as in the launch file, and its `corners` in the scene's pixels.
export const zonesIn = (status) =>
  ["zones", "lines", "ignore"].flatMap((kind) =>
    status[kind].map((table, at) => {
      return { kind, table, corners: cornersOf(status.view?.scene?.[kind][at] ?? table) };
    }),
  );

export const zoneKey = ({ kind, table }) => JSON.stringify([kind, table]);

// Whether a file's results are complete, though its overlay may still be drawn.
export const isWhole = ({ file, state }) => state === "finished" || file?.task === "overlay";

// A file's occupancy is that of its last frame and not of the one on show, so it is left out.
export function totalsIn({ totals, file, state }) {
  if (!file || !totals) return totals;
  if (file.task === "saving") return null; // They are counted again, from zero.
  const zones = Object.entries(totals.zones).map(([name, all]) => [name, { ...all, count: null }]);
  return { ...totals, zones: Object.fromEntries(zones), isPartial: !isWhole({ file, state }) };
}

// `counts` is `total` itself, or one label's part of it.
export function countsOf({ kind, table }, counts, total) {
  if (kind === "lines") {
    const sides = namedSidesOf(table);
    return sides.map(({ side, way, name }) => `${name ?? way} ${counts[side]}`).join(", ");
  }
  return `${total.count === null ? "" : `${counts.count} inside, `}${counts.enter} entered`;
}

export function totalOf({ kind, table }, totals) {
  const all = totals?.[kind] ?? {};
  return Object.hasOwn(all, table.name) ? all[table.name] : null;
}

export function summaryOf(zone, totals) {
  if (zone.kind === "ignore") return "no object starts here";
  const total = totalOf(zone, totals);
  if (!total) return "counting…";
  return countsOf(zone, total, total) + (totals.isPartial ? " so far" : "");
}
