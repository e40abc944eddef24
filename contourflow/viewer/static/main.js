// Chooses what the address names: one stream, or the grid of all.

import { html, mount, sleep } from "./dom.js";
import { guardDoubleClicks } from "./double-click.js";
import { Grid } from "./grid.js";
import { listenForKeys } from "./keys.js";
import { fetchSite, showNav } from "./nav.js";
import { useColours } from "./stage.js";
import { StreamView } from "./stream-view.js";

const STREAMS_PERIOD_MS = 1500;

// A cookie stands for the token by now, so it need not show in the address bar or the history.
history.replaceState(null, "", location.pathname + location.hash);
let site = await fetchSite();
let view = null;
let shown = {}; // The view's `ui`, the `name` in its address, and its `stream` if that runs.

function chosen() {
  const name = location.hash.slice(1) || (site.streams.length === 1 ? site.streams[0] : "");
  return { name, stream: site.streams.find((each) => each === name) };
}

async function route() {
  await view?.leave?.();
  const { name, stream } = chosen();
  const ui = mount(stream ? "stream-view" : name ? "missing-view" : "grid-view");
  view?.close();
  view = stream ? new StreamView(ui, stream) : name ? null : new Grid(ui, site.streams);
  shown = { ui, name, stream };
  ui.streams.onchange = () => (location.hash = ui.streams.value);
  showStreams();
}

function showStreams() {
  const { streams } = site;
  const { ui, name, stream } = shown;
  if (view instanceof Grid) view.show(streams);
  if (!view) {
    ui.missingName.textContent = name;
    const links = streams.map((each) => html("a", { href: `#${each}`, textContent: each }));
    ui.known.replaceChildren(...links);
  }
  ui.streams.replaceChildren(ui.streams[0], ...streams.map((each) => new Option(each, each)));
  ui.streams.value = name;
  ui.streams.hidden = streams.length < 2;
  document.title = stream && streams.length > 1 ? `${stream} · contourflow` : "contourflow";
  const href = stream && streams.length > 1 ? `review?stream=${stream}` : "review";
  showNav(site, site.has_review && { name: "Review", href });
}

// Cameras come and go as the launch file is edited.
async function followStreams() {
  for (;;) {
    await sleep(STREAMS_PERIOD_MS);
    const latest = document.hidden ? site : await fetchSite();
    if (JSON.stringify(latest) === JSON.stringify(site)) continue;
    site = latest;
    // Whoever watches the only camera goes on watching it when a second is added.
    if (site.streams.length > 1 && site.streams.includes(shown.stream)) {
      history.replaceState(null, "", `#${shown.stream}`);
    }
    const { name, stream } = chosen();
    if (name === shown.name && stream === shown.stream) showStreams();
    else await route();
  }
}

useColours(site.colours);
guardDoubleClicks();
listenForKeys(() => view);
addEventListener("hashchange", route);
addEventListener("beforeunload", (event) => view?.tool?.hasChanges && event.preventDefault());
await route();
followStreams();
