// A stream's state in words: a label, a mood, and a notice to lay over the picture.

import { percent, setText } from "./dom.js";

const state = (label, mood = "", notice = "") => ({ label, mood, notice });

// `status` is the last one that came, if any. `outage` is "link", "tracker" or null.
export function stateOf(status, outage) {
  if (status?.state === "interrupted" || (status?.state === "finished" && status.source.live)) {
    return endOf(status);
  }
  if (outage === "link") {
    const saved = "The results are saved. If the run has ended, “contourflow edit” reopens them.";
    const next = status?.state === "finished" ? saved : "Trying again…";
    return state("Reconnecting", "bad", `The connection is lost. ${next}`);
  }
  if (!status) return state("Connecting", "", "Waiting for the tracker…");
  if (outage) return state("Tracker down", "bad", "The tracker does not answer. Waiting for it…");
  const { source, file } = status;
  if (source.problem) return state("No signal", "bad", `No signal: ${source.problem}.`);
  switch (status.state) {
    case "starting":
      return state("Starting", "", "Starting. The first run ever compiles for up to a minute.");
    case "waiting":
      return state("Waiting for you");
    case "paused":
      return state("Paused");
    case "finished":
      return state("Finished", "good");
  }
  if (file?.task === "saving") return state("Saving", "good");
  if (source.live && source.state !== "ok") {
    return state("No signal", "bad", "The source has fallen silent. Waiting for it…");
  }
  return state("Tracking", "good");
}

function endOf({ state: end, frame, frame_count: count, file }) {
  if (end === "finished" && count) return state("Finished", "", "The results are saved.");
  if (!file) return state("Stopped", "", "The run was stopped. The results so far are saved.");
  const place = frame === null ? "" : ` at frame ${frame} of ${file.last}`;
  const remedy = "Your edits are saved, and “contourflow edit” goes on from here.";
  return state("Interrupted", "bad", `The run was stopped${place}. ${remedy}`);
}

export function showState({ label, mood, notice }, labelElement, noticeElement) {
  setText(labelElement, label);
  labelElement.dataset.mood = mood;
  setText(noticeElement, notice);
  noticeElement.hidden = !notice;
}

export function figuresOf({ state, file, fps, latency_ms: latency, dropped, source }) {
  if (state !== "running" || source.state !== "ok") return "";
  const figures = [
    file?.task && percent(file.progress),
    fps && `${Math.round(fps)} fps`,
    source.live && latency.p50 && `${Math.round(latency.p50)} ms behind`,
    dropped && `${dropped} dropped`,
  ];
  return figures.filter(Boolean).join(" · ");
}
