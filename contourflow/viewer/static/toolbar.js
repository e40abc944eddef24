// The tools' buttons above the picture, and the hint and actions below it.

import { reporting, setText } from "./dom.js";

const READ_ONLY = "A run with a size cap (--max-mb) can be watched, but not edited.";

export function wireToolbar(view) {
  const { ui } = view;
  const actions = {
    apply: () => view.apply(),
    cancel: () => view.cancel(),
    undo: () => view.travel("undo"),
    redo: () => view.travel("redo"),
    removeCorner: () => view.tool.removeCorner(),
    candidate: () => view.tool.nextCandidate(),
    help: () => ui.shortcuts.showModal(),
  };
  for (const [name, action] of Object.entries(actions)) ui[name].onclick = reporting(action);
  ui.objectLabel.oninput = () => view.tool.setLabel(ui.objectLabel.value);
  for (const button of ui.tools.querySelectorAll("[data-mode]")) {
    button.onclick = reporting(() => view.setMode(button.dataset.mode));
  }
}

export function showToolbar({ ui, tool, status, edits, isApplying }) {
  const buttons = [...ui.tools.querySelectorAll("[data-mode]"), ui.scale, ui.ground];
  for (const button of buttons) button.disabled = !tool;
  for (const button of [...buttons, ...ui.objectActions.querySelectorAll("[data-mode]")]) {
    button.setAttribute("aria-pressed", button.dataset.mode === tool?.mode);
  }
  ui.stage.dataset.mode = tool?.mode ?? "";
  setText(ui.hint, tool?.hint ?? (status?.file?.editable === false ? READ_ONLY : ""));
  ui.cancel.hidden = !tool?.isActive;
  ui.apply.hidden = ui.cancel.hidden || Boolean(tool.choose);
  ui.apply.disabled = isApplying || !(tool?.canApply ?? tool?.hasChanges);
  ui.cancel.disabled = isApplying;
  ui.stage.classList.toggle("applying", isApplying);
  ui.objectLabel.hidden = !tool?.setLabel;
  if (tool?.setLabel) {
    const { subject, label } = tool;
    if (ui.objectLabel.value !== label) ui.objectLabel.value = label;
    ui.objectLabel.placeholder = subject ? `Label of object ${subject}` : "Label of new objects";
  }
  ui.brushSize.hidden = !tool?.isBrush;
  ui.removeCorner.hidden = !tool?.canRemoveCorner;
  const { count = 0, chosen = 0 } = tool?.candidates ?? {};
  ui.candidate.hidden = count < 2;
  setText(ui.candidate, `Size ${chosen + 1} of ${count}`);
  ui.samNote.hidden = !tool?.history.now?.point || status.file?.model !== "builtin";
  for (const way of ["undo", "redo"]) {
    ui[way].disabled = !tool || !(tool.history.can(way) || (!tool.hasChanges && edits.can(way)));
  }
}
