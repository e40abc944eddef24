// Chooses what the address names: one stream, or the grid of all.

import { html, mount, sleep } from "./dom.js";
import { guardDoubleClicks } from "./double-click.js";
import { Grid } from "./grid.js";
import { listenForKeys } from "./keys.js";
import { useColours } from "./stage.js";
import { StreamView } from "./stream-view.js";

const RETRY_MS = 700;

async function fetchStreams() {
  for (;;) {
    const answer = await fetch("streams").catch(() => null);
    if (answer?.ok) return answer.json();
    await sleep(RETRY_MS);
  }
}

// A cookie stands for the token by now, so it need not show in the address bar or the history.
history.replaceState(null, "", location.pathname + location.hash);
const { streams, colours } = await fetchStreams();
let view = null;

async function route() {
  await view?.leave?.();
  const hash = location.hash.slice(1);
  const name = hash || (streams.length === 1 ? streams[0] : "");
  const stream = streams.find((each) => [each, encodeURIComponent(each)].includes(name));
  const ui = mount(stream ? "stream-view" : name ? "missing-view" : "grid-view");
  view?.close();
  view = stream ? new StreamView(ui, stream) : name ? null : new Grid(ui, streams);
  if (!view) {
    ui.missingName.textContent = name;
    ui.known.append(...streams.map((each) => html("a", { href: `#${each}`, textContent: each })));
  }
  ui.streams.append(...streams.map((each) => new Option(each, each)));
  ui.streams.value = stream ?? name;
  ui.streams.hidden = streams.length < 2;
  ui.streams.onchange = () => (location.hash = ui.streams.value);
  document.title = stream && streams.length > 1 ? `${stream} · contourflow` : "contourflow";
}

useColours(colours);
guardDoubleClicks();
listenForKeys(() => view);
addEventListener("hashchange", route);
addEventListener("beforeunload", (event) => view?.tool?.hasChanges && event.preventDefault());
route();
