// The chart of counts, and a timeline for each camera.

import { dayAndTime, dayOf, hourAndMinute, longDay, shortDay } from "./clock.js";
import { counted, fromTemplate, html, mirror, setText, svg } from "./dom.js";
import { rectangle } from "./shapes.js";
import { colourOf } from "./stage.js";

const WIDTH = 1000; // Of the drawings' own coordinates. Their height is 1.
const THINNEST = 3;
const SNAP_PX = 8;
const MAX_TICKS = 4;
const [HOUR_S, DAY_S] = [3600, 86400];
const TICK_STEPS_S = [60, 300, 900, 1800, ...[1, 2, 3, 6, 24, 48, 192].map((n) => n * HOUR_S)];

const sum = (numbers) => numbers.reduce((total, each) => total + each, 0);
const shareOf = (time, [start, end]) => (time - start) / (end - start);

export function totalOf({ counts }) {
  const total = sum(Object.values(counts).flat());
  return counted(total, "object").replace(total, total.toLocaleString());
}

// A click on a bar narrows the filter to it, and then calls `onNarrow`.
export function showChart(ui, { edges, counts, labels }, filter, onNarrow) {
  const span = [edges[0], edges.at(-1)];
  const series = Object.entries(counts).map(([label, numbers]) => {
    return { label, numbers, colour: colourOf(labels.indexOf(label) + 1) };
  });
  const totals = edges.slice(1).map((_, at) => sum(series.map(({ numbers }) => numbers[at])));
  const top = Math.max(1, ...totals);
  const bars = totals.map((total, at) => {
    const [start, end] = edges.slice(at, at + 2);
    const x = WIDTH * shareOf(start, span);
    const width = WIDTH * shareOf(end, span) - x;
    const [bar, title] = [svg("g", { "data-count": total }), svg("title")];
    const when = longDay(start) + (filter.by === "hour" ? `, ${hourAndMinute(start)}` : "");
    bar.append(title, svg("path", { d: rectangle([x, 0, width, 1]), class: "slot" }));
    const lines = [`${when}: ${counted(total, "object")}`];
    let y = 1;
    for (const { label, numbers, colour } of series.filter(({ numbers }) => numbers[at])) {
      y -= numbers[at] / top;
      const d = rectangle([x + 0.1 * width, y, 0.8 * width, numbers[at] / top]);
      bar.append(svg("path", { d, fill: colour }));
      lines.push(`${label}: ${numbers[at]}`);
    }
    title.textContent = lines.join("\n");
    bar.onclick = () => {
      filter.narrow(start, end);
      onNarrow();
    };
    return { bar, key: JSON.stringify([span, top, lines]) };
  });
  ui.bars.setAttribute("viewBox", `0 0 ${WIDTH} 1`);
  mirror(ui.bars, bars, ({ key }) => key, ({ bar }) => bar);
  setText(ui.chartTop, top.toLocaleString());
  mirror(ui.legend, series, ({ label }) => label, () => html("li"), (entry, each) => {
    setText(entry, `${each.label} ${sum(each.numbers).toLocaleString()}`);
    entry.style.setProperty("--colour", each.colour);
  });
  showAxis(ui.chartAxis, span);
  ui.countsFile.href = `review/counts.csv?${filter.query}`;
}

// `onOpen` gets the camera and the time of a click.
export function showTimeline(ui, { edges, cameras }, filter, onOpen) {
  const span = [edges[0], edges.at(-1)];
  const busiest = Math.max(1, ...cameras.flatMap(({ activity }) => activity));
  const bands = (spans, y, height) =>
    spans
      .map((ends) => ends.map((time) => WIDTH * shareOf(time, span)))
      .map(([left, right]) => rectangle([left, y, Math.max(right - left, THINNEST), height]))
      .join("");

  function update(lane, camera) {
    const { name, activity, outages, recorded } = camera;
    const [button, drawing] = lane.children;
    const state = camera.is_removed ? "removed" : camera.is_up ? "up" : "down";
    setText(button, name);
    lane.dataset.state = state;
    button.title = `${name} is ${state}. ${storageOf([camera])}`;
    button.onclick = () => filter.set({ stream: filter.values.stream ? "" : name });
    const step = WIDTH / activity.length;
    const spike = (count, at) => {
      const height = 0.8 * Math.max(Math.sqrt(count / busiest), 0.2);
      return count ? rectangle([at * step, 0.8 - height, step, height]) : "";
    };
    const paths = {
      watched: bands([[camera.first_time ?? span[0], camera.last_time]], 0, 1),
      recorded: bands(recorded, 0.84, 0.16),
      activity: activity.map(spike).join(""),
      outages: bands(outages, 0, 1),
    };
    for (const path of drawing.children) path.setAttribute("d", paths[path.classList[0]]);
    drawing.setAttribute("viewBox", `0 0 ${WIDTH} 1`);
    const counts = [counted(sum(activity), "object"), counted(outages.length, "outage")];
    drawing.ariaLabel = `${name}: ${counts.join(", ")}`;
    // Names the time under the pointer, or its outage. Gives the time from which to play.
    const pointed = ({ clientX }) => {
      const { left, width } = drawing.getBoundingClientRect();
      const pixelS = (span[1] - span[0]) / width;
      const time = span[0] + (clientX - left) * pixelS;
      const outage = outages.find(([from, to]) => from - pixelS <= time && time <= to + pixelS);
      const words = outage ? `Down from ${outage.map(dayAndTime).join(" to ")}` : dayAndTime(time);
      setText(ui.pointed, words);
      // A short recording is too thin to hit.
      const isBeside = ([from, to]) => Math.max(time - from, to - time) < SNAP_PX * pixelS;
      const starts = recorded.filter(isBeside).map(([from]) => from);
      return starts.sort((one, other) => Math.abs(one - time) - Math.abs(other - time))[0] ?? time;
    };
    drawing.onpointermove = pointed;
    drawing.onclick = (event) => onOpen(name, pointed(event));
    drawing.onmouseleave = () => setText(ui.pointed, "");
  }

  mirror(ui.cameras, cameras, ({ name }) => name, () => fromTemplate("camera-lane"), update);
  showAxis(ui.timelineAxis, span);
  setText(ui.storage, storageOf(cameras));
}

function storageOf(cameras) {
  const known = cameras.filter((each) => each.days_that_fit !== null && !each.is_removed);
  const sorted = known.toSorted((one, other) => one.days_that_fit - other.days_that_fit);
  if (!sorted.length) return "It is not known yet how many days of video fit.";
  const [least, most] = [sorted[0], sorted.at(-1)].map(({ days_that_fit: days }) =>
    days.toLocaleString(undefined, { maximumSignificantDigits: 2 }),
  );
  const words = least === "1" ? "About 1 day of video fits" : `About ${least} days of video fit`;
  return words + (least === most ? "." : ` for ${sorted[0].name}, and up to ${most} for others.`);
}

function showAxis(axis, span) {
  const [start, end] = span;
  const stepS = TICK_STEPS_S.find((each) => (end - start) / each <= MAX_TICKS + 0.2) ?? end - start;
  const ticks = [];
  // On the wall clock, which may jump by an hour.
  for (let seconds = 0, time = -Infinity; time < end; seconds += stepS) {
    if (time >= start) ticks.push(time);
    time = new Date(`${dayOf(start)}T00:00`).setSeconds(seconds) / 1000;
  }
  mirror(axis, ticks, String, () => html("span"), (tick, time) => {
    setText(tick, (stepS < DAY_S ? hourAndMinute : shortDay)(time));
    tick.hidden = shareOf(time, span) > 0.88; // Its text would be cut off.
    tick.style.left = `${100 * shareOf(time, span)}%`;
  });
}
