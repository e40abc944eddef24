// The objects that pass the filter, newest first, under the hour or the day in which they appeared.

import { dayOf, hourAndMinute, longDay, shortDay, timeOfDay } from "./clock.js";
import { duration, fill, fromTemplate, html, mirror, reporting } from "./dom.js";
import { askJson } from "./nav.js";

export const keyOf = ({ stream, id, first_frame: frame }) => `${stream} ${id} ${frame}`;
export const imageOf = ({ stream, id, first_frame }) =>
  `image.jpg?${new URLSearchParams({ stream, id, first_frame })}`;
export const lengthOf = ({ start, end }) => duration(Math.max(end - start, 1));

export class ObjectList {
  objects = [];
  #hasMore = false;
  #extending = null;

  constructor(ui, filter, onOpen) {
    Object.assign(this, { ui, filter, onOpen });
    ui.more.onclick = reporting(() => this.extend());
    const onSight = (entries) => entries.at(-1).isIntersecting && ui.more.click();
    this.watcher = new IntersectionObserver(onSight, { rootMargin: "400px" });
  }

  // Of the same filter, the further pages stay if the first still reaches them.
  async load(signal, isSame) {
    const page = await askJson(`review/objects?${this.filter.query}`, { signal });
    const last = isSame && page.has_more && keyOf(page.objects.at(-1));
    const at = this.objects.findIndex((each) => keyOf(each) === last);
    this.objects = [...page.objects, ...(at < 0 ? [] : this.objects.slice(at + 1))];
    if (at < 0) this.#hasMore = page.has_more;
    this.#show();
  }

  extend() {
    this.#extending ??= this.#loadMore().finally(() => (this.#extending = null));
    return this.#extending;
  }

  async #loadMore() {
    if (!this.#hasMore) return;
    const [last, query] = [this.objects.at(-1), String(this.filter.query)];
    const before = [last.start, last.stream, last.id];
    const page = await askJson(`review/objects?${query}&before=${before}`);
    const isCurrent = query === String(this.filter.query) && this.objects.length;
    if (isCurrent && keyOf(last) === keyOf(this.objects.at(-1))) {
      this.objects.push(...page.objects);
      this.#hasMore = page.has_more;
    }
    this.#show();
  }

  #show() {
    const { ui } = this;
    const [start] = this.filter.span;
    const groups = Map.groupBy(this.objects, (each) => this.#headingOf(each.start, start));
    const items = [...groups].flatMap(([heading, objects]) => [heading, ...objects]);
    const isHeading = (item) => typeof item === "string";
    mirror(
      ui.sightings,
      items,
      (item) => (isHeading(item) ? item : keyOf(item)),
      (item) => (isHeading(item) ? html("h2", { textContent: item }) : fromTemplate("sighting")),
      (element, item) => isHeading(item) || this.#fill(element, item, start),
    );
    ui.nothing.hidden = items.length > 0;
    ui.more.hidden = !this.#hasMore;
    // It then reports again, in case this page did not fill the window.
    this.watcher.unobserve(ui.more);
    this.watcher.observe(ui.more);
  }

  #headingOf(time, start) {
    if (time < start) return "There already";
    if (this.filter.values.days !== "1") return longDay(time);
    const hour = new Date(1000 * time).setMinutes(0) / 1000;
    return `${longDay(time)} · ${hourAndMinute(hour)}`;
  }

  #fill(card, object, start) {
    const isEarlier = object.start < start && dayOf(object.start) !== dayOf(start);
    fill(card, {
      label: object.label,
      when: (isEarlier ? shortDay : timeOfDay)(object.start),
      camera: object.stream,
      length: object.going_on ? "now" : lengthOf(object),
      zones: object.zones.join(" · "),
    });
    // An object's image is written a moment after it appears, and improves until it ends.
    const [image, wasGoingOn] = [card.querySelector("img"), card.classList.contains("going-on")];
    if (!image.src || wasGoingOn) {
      image.onload = () => image.classList.add("loaded");
      image.src = imageOf(object) + (image.src ? `&at=${object.end}` : "");
    }
    card.classList.toggle("going-on", object.going_on);
    card.onclick = () => this.onOpen(object);
  }
}
