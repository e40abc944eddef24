// Sets the scale by a line of known length, or the ground by points whose positions are known.
//
// `target` is the table that it begins with. A form holds the text of its fields.

import { fill, fromTemplate, mirror, sentence, setText } from "./dom.js";
import { History } from "./history.js";
import { ShapeTool } from "./shape-tool.js";

const NO_POSITION = ["", ""];
const rectangleOf = (width, length) => [
  ["0", "0"],
  [width, "0"],
  [width, length],
  ["0", length],
];

// A number field would lose what is half typed, such as "1.", if it were set again.
function setValue(input, text) {
  if (input.value !== text) input.value = text;
}

export class GroundTool extends ShapeTool {
  #outcome = ""; // In words: the grid that results, or why there is none.
  #previewed;

  constructor(view, mode, target = null, history = null) {
    super(view, mode, target, history, mode === "scale" ? 2 : 4);
    this.noun = mode;
    this.isNumbered = !this.isLine;
    const form = this.isLine
      ? { length: String(target?.metres ?? "") }
      : { positions: target?.metres.map((each) => each.map(String)) ?? [] };
    form.fromAbove = Boolean(target?.from_above);
    this.history ??= new History({ corners: target?.pixels ?? [], form });
    const { scaleLength, groundWidth, groundLength, groundAbove } = view.ui;
    scaleLength.oninput = () => this.type("length", { length: scaleLength.value });
    groundAbove.oninput = () => this.type("above", { fromAbove: groundAbove.checked });
    groundWidth.oninput = groundLength.oninput = ({ target: { id } }) => {
      const corners = rectangleOf(groundWidth.value, groundLength.value);
      this.type(id, { positions: [...corners, ...this.#positions.slice(corners.length)] });
    };
    this.draw();
  }

  get hint() {
    if (this.canApply) return this.#outcome;
    if (this.isLine) {
      if (this.isComplete) return "Type its true length in metres.";
      return "Click both ends of something on the floor whose length you know.";
    }
    if (this.isComplete) return "Type the rectangle’s sides, or each point’s position, in metres.";
    return "Click four or more points on flat ground, such as a rectangle’s corners in order.";
  }

  get canApply() {
    const texts = this.isLine ? [this.history.now.form.length] : this.#positions.flat();
    return this.isComplete && texts.every(Boolean);
  }

  formWithout(at) {
    return { ...this.history.now.form, positions: this.#positions.toSpliced(at, 1) };
  }

  showForm() {
    const { ui } = this.view;
    const { form } = this.history.now;
    ui.scaleLength.hidden = !this.isLine;
    ui.groundOptions.hidden = this.isLine;
    if (this.isLine) setValue(ui.scaleLength, form.length);
    else this.#showPositions(form);
    this.#preview();
  }

  async save() {
    const calibration = this.#calibration(this.cornersToSend);
    await this.view.units.save(calibration);
  }

  close() {
    const { ui, units } = this.view;
    ui.scaleLength.hidden = ui.groundOptions.hidden = true;
    ui.groundPoints.replaceChildren();
    super.close();
    units.show();
  }

  get #positions() {
    const { corners, form } = this.history.now;
    return corners.map((_, at) => form.positions[at] ?? NO_POSITION);
  }

  #calibration(pixels) {
    const { length, fromAbove } = this.history.now.form;
    const metres = this.isLine ? Number(length) : this.#positions.map((each) => each.map(Number));
    return { kind: this.mode, table: { pixels, metres, from_above: fromAbove || undefined } };
  }

  #showPositions({ positions, fromAbove }) {
    const { ui } = this.view;
    const sides = positions[2] ?? NO_POSITION;
    const isRectangle = String(positions.slice(0, 4)) === String(rectangleOf(...sides));
    setValue(ui.groundWidth, isRectangle ? sides[0] : "");
    setValue(ui.groundLength, isRectangle ? sides[1] : "");
    ui.groundAbove.checked = fromAbove;
    const make = (at) => {
      const row = fromTemplate("ground-row");
      fill(row, { badge: at + 1 });
      const inputs = [...row.querySelectorAll("input")];
      for (const input of inputs) input.ariaLabel = `${input.placeholder} of point ${at + 1}`;
      row.oninput = () => {
        const position = inputs.map(({ value }) => value);
        this.type(`point ${at}`, { positions: this.#positions.with(at, position) });
      };
      return row;
    };
    const shown = this.#positions;
    mirror(ui.groundPoints, [...shown.keys()], String, make, (row, at) => {
      for (const [axis, input] of row.querySelectorAll("input").entries()) {
        setValue(input, shown[at][axis]);
      }
    });
  }

  async #preview() {
    const state = this.history.now;
    if (state === this.#previewed) return;
    this.#previewed = state;
    let [grid, outcome] = [null, ""];
    try {
      grid = this.canApply ? await this.view.units.gridOf(this.#calibration(state.corners)) : null;
      if (grid) outcome = `Each square is ${grid.step} m a side. If they fit the scene, apply.`;
    } catch (error) {
      outcome = sentence(error.message);
    }
    if (this.isClosed || state !== this.history.now) return;
    this.#outcome = outcome;
    this.stage.showGrid(grid);
    setText(this.view.ui.hint, this.hint);
  }
}
