// What the keys do: the arrows change the epoch or the episode's step, and Escape releases the pin.

import { panesOnScreen } from "../panels/screen.js";
import { goToEpoch, goToStep, select } from "../state/commands.js";
import { steppedEpisode } from "../state/selection.js";
import { state } from "../state/view_state.js";
import { byId } from "../support/dom.js";

/**
 * @param {KeyboardEvent} event
 * @param {-1 | 1} direction
 */
function pressArrow(event, direction) {
  const isOnSlider = event.target instanceof HTMLInputElement && event.target.type === "range";
  if (isOnSlider && !event.shiftKey) return; // The slider moves by itself.
  event.preventDefault();
  const { run, epochIndex } = state.panes[0];
  if (run.epochs.length > 1 && !event.shiftKey) {
    goToEpoch(0, epochIndex + direction);
    return;
  }
  const step = steppedEpisode(panesOnScreen())?.step ?? null;
  goToStep(panesOnScreen(), step === null ? 0 : step + direction);
}

export function listenToKeyboard() {
  window.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || byId("law-dialog", HTMLDialogElement).open) return;
    if (event.key === "Escape") select(null);
    if (event.key === "ArrowLeft") pressArrow(event, -1);
    if (event.key === "ArrowRight") pressArrow(event, 1);
  });
}
