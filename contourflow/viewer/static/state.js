// A stream's state in words: a label, a mood, figures, and a notice to lay over the picture.

import { counted, duration, fill, percent, sentence } from "./dom.js";

const STUCK_S = 3; // On one frame of a feed.
const SLOW_CALL_S = 30; // On a file.
const FAILURES = 2; // Frames skipped in a row.
const TASKS = { hindsight: "Looking back", saving: "Saving", overlay: "Saving overlay" };

const state = (label, mood = "", notice = "") => ({ label, mood, notice });
// The picture, the objects and the occupancy on show are no longer those of the present.
const stale = (...words) => ({ ...state(...words), isStale: true });
const unreachable = (...words) => ({ ...stale(...words), isUnreachable: true });

// `status` is the last one that came, if any. `outage` is "link", "tracker" or null.
export function stateOf(status, outage) {
  if (status?.state === "interrupted" || (status?.state === "finished" && status.source.live)) {
    return endOf(status);
  }
  if (outage === "link") {
    const saved = "The results are saved. If the run has ended, “contourflow edit” reopens them.";
    const next = status?.state === "finished" ? saved : "Trying again…";
    return unreachable("Reconnecting", "bad", `The connection is lost. ${next}`);
  }
  if (!status) return unreachable("Connecting", "", "Waiting for the tracker…");
  if (outage) {
    return unreachable("Tracker down", "bad", "The tracker does not answer. Waiting for it…");
  }
  const { source, nodes } = status;
  if (source.problem) return stale("No signal", "bad", `No signal: ${source.problem}.`);
  switch (status.state) {
    case "starting": {
      const failing = Object.values(nodes).filter(({ problem }) => problem);
      if (failing.length) return stale("Not started", "bad", faultsOf(failing));
      return stale("Starting", "", "Starting. The first run ever compiles for up to a minute.");
    }
    case "waiting":
      return state("Waiting for you");
    case "paused":
      return state("Paused");
    case "finished":
      return state("Finished", "good");
  }
  if (source.live && source.state !== "ok") {
    return stale("No signal", "bad", "The source has fallen silent. Waiting for it…");
  }
  return healthOf(status);
}

// Of a stream that has frames to work on.
function healthOf(status) {
  const { source, file, down, nodes, failures, frame_age_s: ageS } = status;
  const working = (label) => ({ ...state(label, "good"), figures: figuresOf(status) });
  const halted = (notice) => (source.live ? stale : state)("Not tracking", "bad", notice);
  const isAlive = ({ node }) => Object.values(nodes).some((p) => p.node === node && p.alive);
  const busyS = (ageS ?? Math.max(0, ...down.map(({ seconds }) => seconds))) - source.silent_s;
  const isStuck = source.live && busyS > STUCK_S;
  if (file?.task in TASKS) return working(TASKS[file.task]);
  // A feed's frames pass by a node that they do not need. A file waits, also for a slow model.
  const halts = (each) => (source.live ? isStuck : !isAlive(each) || each.seconds > SLOW_CALL_S);
  const awaited = down.filter((each) => each.stops_tracking && halts(each));
  if (awaited.length) return halted(`${faultsOf(awaited)} Nothing is tracked or counted.`);
  if (isStuck) return halted(`No frame has been tracked for ${duration(ageS)}.`);
  if (failures >= FAILURES) {
    return state("Not tracking", "bad", `Tracking has failed on the last ${failures} frames.`);
  }
  const detector = down.filter(({ node }) => source.live && node === "detector");
  if (detector.length) {
    const notice = `${faultsOf(detector)} New objects are not found or counted.`;
    return state("Not detecting", "bad", notice);
  }
  if (source.live && status.view?.paused) {
    return state("Events paused", "bad", sentence(status.view.problem));
  }
  const services = Object.values(nodes).filter((p) => p.role === "service" && p.node !== "view");
  const dead = [...down, ...services].filter((each) => !isAlive(each));
  return dead.length ? state("Partly down", "bad", faultsOf(dead)) : working("Tracking");
}

function faultsOf(nodes) {
  const faults = nodes.map(({ node, seconds, problem }) => {
    const fault = seconds >= 1 ? `has not answered for ${duration(seconds)}` : "is not working";
    // A slow stage's problem may only repeat that it gives no answer.
    const cause = problem && !problem.startsWith("no answer") ? `: ${problem}` : "";
    return sentence(`the ${node} node ${fault}${cause}`);
  });
  return [...new Set(faults)].join(" ");
}

function endOf({ state: end, frame, frame_count: count, file }) {
  if (end === "finished" && count) return unreachable("Finished", "", "The results are saved.");
  if (!file) {
    return unreachable("Stopped", "", "The run was stopped. The results so far are saved.");
  }
  const place = frame === null ? "" : ` at frame ${frame} of ${file.last}`;
  const remedy = "Your edits are saved, and “contourflow edit” goes on from here.";
  return unreachable("Interrupted", "bad", `The run was stopped${place}. ${remedy}`);
}

export const unlabelledIn = ({ unlabelled }) =>
  unlabelled ? `The detector did not name ${counted(unlabelled, "thing")} that moved through.` : "";

// In the elements under `root` that have the classes state, figures and notice.
export function showState({ label, mood, notice, figures = "", isStale = false }, root) {
  fill(root, { state: label, figures, notice });
  root.querySelector(".state").dataset.mood = mood;
  root.querySelector(".notice").hidden = !notice;
  root.classList.toggle("stale", isStale);
}

function figuresOf({ file, fps, latency_ms: latency, dropped, skipped, source }) {
  const figures = [
    file?.task && percent(file.progress),
    fps && `${Math.round(fps)} fps`,
    source.live && latency.p50 && `${Math.round(latency.p50)} ms behind`,
    dropped && `${dropped} dropped`,
    skipped && `${skipped} failed`,
  ];
  return figures.filter(Boolean).join(" · ");
}
