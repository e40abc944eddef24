// The graph: a row for each process, in the order of firing, with the edges in the margin.

import { byId, fromTemplate, mirror, setText, svg } from "./dom.js";

const ROW_PX = 28;
const BACK_MS = 4000;
const DOT_X = 42;
const LAST_ROLES = ["coordinator", "service"];

let drawn = "";
const restartsSeen = new Map();

// A restart can fit between two looks, so a process that is just back stands out for a while.
function healthOf({ name, alive, restarts }) {
  const seen = restartsSeen.get(name) ?? { restarts, at: -Infinity };
  const at = restarts > seen.restarts ? performance.now() : seen.at;
  restartsSeen.set(name, { restarts, at });
  return !alive ? "down" : performance.now() - at < BACK_MS ? "back" : "up";
}

// `health` may overrule what each process says of itself, since the status may be old.
export function showGraph({ nodes, edges }, health = healthOf) {
  const depths = depthsOf(edges);
  const rank = (p) => 1000 * LAST_ROLES.indexOf(p.role) + (depths.get(p.node) ?? 0);
  const processes = Object.entries(nodes)
    .map(([name, process]) => ({ ...process, name, health: health({ ...process, name }) }))
    .sort((one, other) => rank(one) - rank(other));
  mirror(
    byId("nodes"),
    processes,
    (p) => p.name,
    () => fromTemplate("node-row"),
    fillRow,
  );
  const troubles = processes.filter((p) => p.health === "down" && p.problem);
  setText(byId("problems"), troubles.map((p) => `${p.name} ${p.problem}`).join("\n"));
  const shape = JSON.stringify([edges, processes.map((p) => [p.node, p.health])]);
  if (shape !== drawn) drawEdges(processes, edges);
  drawn = shape;
}

// The longest way from the source to each node, feedback aside.
function depthsOf(edges) {
  const forward = edges.filter((edge) => !edge.feedback);
  const depths = new Map();
  for (let pass = 0; pass < forward.length; pass++) {
    for (const { from, to } of forward) {
      depths.set(to, Math.max(depths.get(to) ?? 0, (depths.get(from) ?? 0) + 1));
    }
  }
  return depths;
}

function fillRow(row, { name, health, rate, latency_ms: latency, restarts }) {
  const known = (value) => ["up", "back"].includes(health) && value !== null;
  const texts = [
    name,
    health === "down" ? "down" : known(rate) ? `${rate.toFixed(rate && rate < 10 ? 1 : 0)}/s` : "–",
    known(latency) ? `${latency.toFixed(latency < 10 ? 1 : 0)} ms` : "–",
    String(restarts),
  ];
  row.className = health;
  texts.forEach((text, at) => setText(row.cells[at], text));
}

function drawEdges(processes, edges) {
  const heightOf = (row) => (row + 0.5) * ROW_PX;
  const arcs = edges.flatMap((edge) => {
    const [from, to] = [edge.from, edge.to].map((node) =>
      processes.findIndex((p) => p.node === node),
    );
    if (from < 0 || to < 0) return [];
    const rowsPassed = Math.abs(to - from) - (edge.feedback ? -1 : 1);
    const x = DOT_X - Math.min(rowsPassed ? 8 + 10 * rowsPassed : 0, 54);
    const [top, bottom] = [heightOf(from), heightOf(to)];
    const d = `M${DOT_X},${top}C${x},${top} ${x},${bottom} ${DOT_X},${bottom}`;
    return svg("path", {
      d,
      class: edge.feedback ? "feedback" : edge.conditional ? "conditional" : "",
    });
  });
  const dots = processes.map((p, row) =>
    svg("circle", { cx: DOT_X, cy: heightOf(row), r: 5.5, class: p.health }),
  );
  byId("edges").replaceChildren(...arcs, ...dots);
}
