// Keeping the state in the page's address, after the #, so that a view can be reloaded or shared.
// For example: #run=1&epoch=40&color=action&component=0&x=-1,1&y=-8,8&boundaries=0&pin=0.5,2
//
// Ranges and the pin are in the state's units, and epochs are given by their numbers.

/** @import { Run } from "../data/schema.js" */
/** @import { Interval } from "../support/geometry.js" */
/** @import { MapChoice, Selection } from "./view_state.js" */
import { pageData } from "../data/source.js";
import { sleep } from "../support/dom.js";
import { sharesOf, valuesAt } from "../support/geometry.js";
import { lastOf } from "../support/numbers.js";
import { currentMode, epochOf, nearestEpochIndex, setPanes } from "./panes.js";
import { PANE_SUFFIXES, SWITCH_NAMES, state } from "./view_state.js";
import { rangesInView, showRanges } from "./zoom.js";

const { runs, firstView } = pageData;

const DEFAULT_SWITCHES = {
  boundaries: firstView.boundaries,
  trajectory: firstView.trajectory,
  equilibria: true,
  fit: false,
};

/** Browsers limit how often the address may change, so it is written only after this much rest. */
const REST_MILLISECONDS = 80;

let nWritesRequested = 0;

function stateAsText() {
  const { panes, selection, switches } = state;
  const parts = [];
  for (const [index, pane] of panes.entries()) {
    const suffix = PANE_SUFFIXES[index];
    if (index > 0 || runs.length > 1) parts.push(`run${suffix}=${runs.indexOf(pane.run)}`);
    if (pane.run.epochs.length > 1) parts.push(`epoch${suffix}=${epochOf(pane).epoch}`);
  }
  const { kind, component } = currentMode();
  const { x, y } = rangesInView(panes[0]);
  parts.push(`color=${kind}`, `component=${component}`, `x=${x.join(",")}`, `y=${y.join(",")}`);
  for (const name of SWITCH_NAMES) {
    if (switches[name] !== DEFAULT_SWITCHES[name]) parts.push(`${name}=${switches[name] ? 1 : 0}`);
  }
  if (selection?.kind === "point") parts.push(`pin=${valuesAt(panes[0].frame, selection.point).join(",")}`);
  if (selection?.kind === "step") parts.push(`step=${selection.episode},${selection.step}`);
  if (selection?.pane === 1) parts.push("in=b");
  return parts.join("&");
}

export async function writeAddress() {
  nWritesRequested++;
  const thisRequest = nWritesRequested;
  await sleep(REST_MILLISECONDS);
  const hasAddress = location.protocol !== "about:"; // A notebook's frame has none.
  if (hasAddress && thisRequest === nWritesRequested) history.replaceState(null, "", `#${stateAsText()}`);
}

/**
 * Returns the finite numbers under a name, or null unless there are exactly `count` of them.
 * @param {URLSearchParams} address
 * @param {string} name
 * @param {number} count
 */
function readNumbers(address, name, count) {
  const values = address.get(name)?.split(",").map(parseFloat) ?? [];
  return values.length === count && values.every(Number.isFinite) ? values : null;
}

/**
 * @param {URLSearchParams} address
 * @param {string} name
 */
function readNumber(address, name) {
  return readNumbers(address, name, 1)?.[0] ?? null;
}

/**
 * @param {URLSearchParams} address
 * @param {string} name
 * @returns {Interval | null}
 */
function readInterval(address, name) {
  const ends = readNumbers(address, name, 2);
  return ends && ends[0] < ends[1] ? [ends[0], ends[1]] : null;
}

/**
 * @param {URLSearchParams} address
 * @param {string} name
 * @returns {Run | undefined}
 */
function readRun(address, name) {
  const index = readNumber(address, name);
  return index === null ? undefined : runs[index];
}

/**
 * @param {URLSearchParams} address
 * @returns {MapChoice[]}
 */
function readMapChoices(address) {
  const chosenRuns = [readRun(address, "run") ?? runs[0]];
  const secondRun = readRun(address, "run-b");
  if (secondRun) chosenRuns.push(secondRun);
  return chosenRuns.map((run, index) => {
    const epochNumber = readNumber(address, `epoch${PANE_SUFFIXES[index]}`) ?? lastOf(run.epochs).epoch;
    return { run, epochIndex: nearestEpochIndex(run, epochNumber) };
  });
}

/**
 * @param {URLSearchParams} address
 * @returns {Selection | null}
 */
function readSelection(address) {
  const pane = address.get("in") === "b" ? state.panes.length - 1 : 0;
  const pin = readNumbers(address, "pin", 2);
  if (pin) return { kind: "point", pane, point: sharesOf(state.panes[0].frame, [pin[0], pin[1]]) };
  const episodeAndStep = readNumbers(address, "step", 2);
  if (!episodeAndStep) return null;
  const [episode, step] = episodeAndStep.map((value) => Math.max(0, Math.round(value)));
  return { kind: "step", pane, episode, step };
}

/** Sets the whole state from the address. Whatever is missing, or makes no sense, gets its default. */
export function readAddress() {
  const address = new URLSearchParams(location.hash.slice(1));
  setPanes(readMapChoices(address));

  const { firstRanges } = state.panes[0].run;
  showRanges({
    x: readInterval(address, "x") ?? firstRanges.x,
    y: readInterval(address, "y") ?? firstRanges.y,
  });

  const kind = address.get("color");
  state.color = kind === null ? firstView.color : { kind, component: readNumber(address, "component") ?? 0 };
  for (const name of SWITCH_NAMES) {
    state.switches[name] = address.has(name) ? address.get(name) !== "0" : DEFAULT_SWITCHES[name];
  }

  state.selection = readSelection(address);
  if (state.selection?.kind === "step") state.episode = state.selection.episode;
  state.pointer = { kind: "point", pane: 0, point: valuesAt(state.zoom, [0.5, 0.5]) };
}
