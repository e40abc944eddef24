// The header, and the lists of objects and places.

import { byId, fromTemplate, mirror, setText } from "./dom.js";
import { percent } from "./stage.js";

// Each is a label, a mood, and a notice to lay over the picture.
const STATES = {
  lost: ["Reconnecting", "bad", "The connection is lost. Trying again…"],
  away: ["Tracker down", "bad", "The coordinator does not answer. Waiting for it…"],
  starting: ["Starting", "", "Starting. The first run ever compiles for up to a minute."],
  connecting: ["No signal", "", "Waiting for the source’s first frame…"],
  stalled: ["No signal", "bad", "The source has fallen silent. Waiting for it…"],
  waiting: ["Waiting for you", "", "Pick an object to begin. For several, press Pause first."],
  paused: ["Paused", "", ""],
  running: ["Tracking", "good", ""],
  finished: ["Finished", "", "The run has finished, and its results are saved."],
};

export function showState(name, notice = STATES[name][2]) {
  setText(byId("state"), STATES[name][0]);
  byId("state").dataset.mood = STATES[name][1];
  setText(byId("notice"), notice);
  byId("notice").hidden = !notice;
}

export function showFigures(status) {
  const { frames, frame_count: total, fps, latency_ms: latency, dropped, source } = status;
  const figures = [
    total ? `frame ${frames} of ${total}` : `${frames} frames`,
    `${Math.round(fps)} fps`,
    source.live && latency.p50 && `${Math.round(latency.p50)} ms behind`,
    dropped && `${dropped} dropped`,
  ];
  setText(byId("figures"), figures.filter(Boolean).join(" · "));
  Object.assign(byId("progress"), { hidden: !total, value: total ? frames / total : 0 });
}

// `act` takes what to do (select, brush, box or remove) and an object's id.
export function showObjects(objects, stage, act) {
  const make = ({ id }) => {
    const row = fromTemplate("object-row");
    row.style.setProperty("--colour", stage.colourOf(id));
    row.querySelector(".badge").textContent = id;
    row.onclick = (event) => act(event.target.dataset.do ?? "select", id);
    return row;
  };
  mirror(
    byId("objects"),
    objects,
    (object) => object.id,
    make,
    (row, object) => {
      if (row.dataset.status !== object.status) row.dataset.status = object.status;
      row.classList.toggle("selected", object.id === stage.selected);
      setText(row.querySelector(".status"), object.status);
      setText(
        row.querySelector(".confidence"),
        object.confidence == null ? "" : percent(object.confidence),
      );
      row.querySelector(".gauge span").style.transform = `scaleX(${object.confidence ?? 0})`;
    },
  );
}

export function showPlaces(places, stream, remove) {
  const make = (place) => {
    const row = fromTemplate("place-row");
    row.querySelector(".name").textContent = place.name;
    row.querySelector(".kind").textContent = place.kind === "zones" ? "zone" : "line";
    row.querySelector("button").onclick = () => remove(place);
    return row;
  };
  mirror(
    byId("place-list"),
    places,
    (place) => `${place.kind} ${place.name}`,
    make,
    () => {},
  );
  // JSON's strings, numbers and arrays are TOML's too.
  const tables = places.map(({ kind, ...fields }) => {
    const lines = Object.entries(fields).map(([key, value]) => `${key} = ${JSON.stringify(value)}`);
    return [`[[streams.${stream}.${kind}]]`, ...lines].join("\n");
  });
  setText(byId("place-toml"), tables.join("\n\n"));
  byId("place-export").hidden = !places.length;
}
