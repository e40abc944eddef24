// The review page: what the cameras saw. It follows the present while that passes the filter.

import { dayOf, today } from "./clock.js";
import { mount, percent, reporting, sentence, setText } from "./dom.js";
import { askJson, fetchSite, showNav } from "./nav.js";
import { Filter } from "./review-filter.js";
import { ObjectList } from "./review-list.js";
import { showChart, showTimeline, totalOf } from "./review-overview.js";
import { Player } from "./review-player.js";
import { useColours } from "./stage.js";

const REFRESH_MS = 4000;

// A cookie stands for the token by now. An alert's link names an object, which is opened once.
const address = new URL(location);
const linked = Object.fromEntries(address.searchParams);
for (const name of ["token", "id"]) address.searchParams.delete(name);
history.replaceState(null, "", address);

const site = await fetchSite();
const ui = mount("review-view");
const filter = new Filter(ui, () => refresh(false));
const list = new ObjectList(ui, filter, (object) => player.playObject(object));
const player = new Player(ui, list);
let request = null;
let timer = null;

// `isSame` says that the filter has not changed. Gives the overview, if it came.
async function refresh(isSame) {
  request?.abort();
  request = new AbortController();
  clearTimeout(timer);
  const { signal } = request;
  ui.sightings.ariaBusy = !isSame;
  let overview = null;
  try {
    const asked = askJson(`review/overview?${filter.query}`, { signal });
    [overview] = await Promise.all([asked, list.load(signal, isSame)]);
    show(overview);
    ui.sightings.ariaBusy = false;
  } catch (error) {
    if (signal.aborted) return null;
    setText(ui.problems, sentence(error.message));
  }
  const isSettled = overview?.cameras.every((each) => each.progress === 1);
  if (!isSettled || filter.span[1] > Date.now() / 1000 - 60) refreshSoon(isSame || !!overview);
  return overview;
}

function refreshSoon(isSame) {
  timer = setTimeout(() => (document.hidden ? refreshSoon : refresh)(isSame), REFRESH_MS);
}

function show(overview) {
  const { streams, labels, zones, cameras, problems } = overview;
  filter.show();
  filter.showChoices({ stream: streams, label: labels, zone: zones });
  showChart(ui, overview, filter, () => showTab("objects"));
  showTimeline(ui, overview, filter, (stream, time) => player.playFrom(stream, time));
  setText(ui.total, totalOf(overview));
  const troubled = Map.groupBy(Object.keys(problems), (name) => problems[name]);
  const notes = [...troubled].map(([problem, names]) => `${names.join(", ")}: ${problem}.`);
  const progress = cameras.reduce((total, each) => total + each.progress, 0) / cameras.length;
  if (progress < 1) notes.push(`Indexing, ${percent(progress)}: the newest objects are missing.`);
  setText(ui.problems, notes.join("\n"));
  const { stream, label, zone } = filter.values;
  const isFiltered = stream || label || zone;
  setText(ui.nothing, `No object ${isFiltered ? "passes the filters" : "was seen"} in this time.`);
}

// A phone has room for only one of the two.
function showTab(name) {
  for (const tab of ui.tabs.children) tab.ariaPressed = tab.value === name;
}

async function begin() {
  if (linked.id) {
    const { stream, id } = linked;
    await reporting(async () => {
      const object = await askJson(`review/object?${new URLSearchParams({ stream, id })}`);
      player.playObject(object);
      filter.set({ day: dayOf(object.start) }, { replace: true });
    })();
  }
  if (request) return;
  const cameras = (await refresh(false))?.cameras ?? [];
  // If no camera has run today, the last day on which one did says more.
  const latest = Math.max(...cameras.map((each) => each.last_time));
  if (!linked.day && cameras.length && dayOf(latest) < today()) {
    filter.set({ day: dayOf(latest) }, { replace: true });
  }
}

// The browser may have kept the page as it was, though the user has signed out since.
addEventListener("pageshow", ({ persisted }) => persisted && refresh(true));
useColours(site.colours);
showNav(site, { name: "Live", href: "./" });
for (const tab of ui.tabs.children) tab.onclick = () => showTab(tab.value);
filter.show();
begin();
