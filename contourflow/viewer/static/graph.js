// The graph: a row for each process, in the order of firing, with the edges in the margin.

import { fromTemplate, mirror, setText, svg } from "./dom.js";

const ROW_PX = 28;
const BACK_MS = 4000;
const DOT_X = 42;
const LAST_ROLES = ["coordinator", "service"];

export class Graph {
  #drawn = "";
  #restartsSeen = new Map();

  constructor(ui) {
    this.ui = ui;
  }

  // With `downNode` the status is old: that node is down, and nothing is known of the others.
  show({ nodes, edges }, downNode = null) {
    const { ui } = this;
    const depths = depthsOf(edges);
    const rank = (p) => 1000 * LAST_ROLES.indexOf(p.role) + (depths.get(p.node) ?? 0);
    const healthOf = (name, p) =>
      downNode ? (p.node === downNode ? "down" : "unknown") : this.#healthOf(name, p);
    const processes = Object.entries(nodes)
      .map(([name, process]) => ({ ...process, name, health: healthOf(name, process) }))
      .sort((one, other) => rank(one) - rank(other));
    const makeRow = () => fromTemplate("node-row");
    mirror(ui.nodes, processes, (p) => p.name, makeRow, fillRow);
    const troubles = processes.filter((p) => p.problem && p.health !== "unknown");
    setText(ui.problems, troubles.map((p) => `${p.name}: ${p.problem}`).join("\n"));
    const down = processes.filter((p) => p.health === "down").length;
    setText(ui.downCount, down ? `${down} down` : "");
    const shape = JSON.stringify([edges, processes.map((p) => [p.node, p.health])]);
    if (shape !== this.#drawn) ui.edges.replaceChildren(...drawEdges(processes, edges));
    this.#drawn = shape;
  }

  // A restart can fit between two looks, so a process that is just back stands out for a while.
  #healthOf(name, { alive, restarts, problem }) {
    const seen = this.#restartsSeen.get(name) ?? { restarts, at: -Infinity };
    const at = restarts > seen.restarts ? performance.now() : seen.at;
    this.#restartsSeen.set(name, { restarts, at });
    return !alive ? "down" : problem || performance.now() - at < BACK_MS ? "back" : "up";
  }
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
  for (const [at, text] of texts.entries()) setText(row.cells[at], text);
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
  return [...arcs, ...dots];
}
