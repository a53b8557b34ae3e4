// The view in the URL, after its #. Ranges and the pin are in the state's units, and epochs by their numbers.

const SWITCHES = { boundaries: DATA.first.boundaries, trajectory: DATA.first.trajectory, equilibria: true, fit: false };
const PANE_SUFFIXES = ["", "-b"];
let addressTurn = 0;

function viewAsText() {
  const { panes, selection } = shown, ranges = rangesInView(panes[0]), parts = {};
  panes.forEach((pane, i) => {
    if (i || DATA.runs.length > 1) parts[`run${PANE_SUFFIXES[i]}`] = DATA.runs.indexOf(pane.run);
    if (pane.run.epochs.length > 1) parts[`epoch${PANE_SUFFIXES[i]}`] = epochOf(pane).epoch;
  });
  [parts.color, parts.component] = currentColor();
  Object.assign(parts, ranges);
  for (const [name, usual] of Object.entries(SWITCHES)) if (isOn(name) !== usual) parts[name] = Number(isOn(name));
  if (selection?.point) parts.pin = valuesAt(panes[0].frame, selection.point);
  else if (selection) parts.step = [selection.episode, selection.step];
  if (selection?.pane) parts.in = "b";
  return Object.entries(parts).map(([name, value]) => `${name}=${value}`).join("&");
}

// After a moment's rest, since browsers limit how often it may change. A notebook's frame has no address.
async function keepInAddress() {
  const turn = ++addressTurn;
  await pause(80);
  if (turn === addressTurn && location.protocol !== "about:") history.replaceState(null, "", `#${viewAsText()}`);
}

// Whatever is missing, or makes no sense, is as the page first was.
function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  const numbers = (name, count) => {
    const values = given.get(name)?.split(",").map(parseFloat);
    return values?.length === count && values.every(Number.isFinite) ? values : undefined;
  };
  const runAt = (name) => DATA.runs[numbers(name, 1)?.[0]];
  setPanes([runAt("run") ?? DATA.runs[0], runAt("run-b")].filter(Boolean).map((run, i) => (
    { run, index: nearestIndex(run, numbers(`epoch${PANE_SUFFIXES[i]}`, 1)?.[0] ?? run.epochs.at(-1).epoch) })));
  const [{ run, frame }] = shown.panes, range = (axis) => [numbers(axis, 2), run.view[axis]].find((ends) => ends?.[0] < ends?.[1]);
  setRanges({ x: range("x"), y: range("y") });
  shown.color = given.has("color") ? [given.get("color"), numbers("component", 1)?.[0] ?? 0] : [DATA.first.color, DATA.first.component];
  for (const [name, usual] of Object.entries(SWITCHES)) byId(name).checked = given.has(name) ? given.get(name) !== "0" : usual;
  const pin = numbers("pin", 2), [episode, step] = numbers("step", 2)?.map((value) => Math.max(0, Math.round(value))) ?? [];
  const pane = given.get("in") === "b" ? shown.panes.length - 1 : 0;
  shown.selection = pin ? { pane, point: sharesAt(frame, pin) } : step >= 0 ? { pane, episode, step } : null;
  const [u0, v0, u1, v1] = shown.view;
  shown.pointer = { pane: 0, point: [(u0 + u1) / 2, (v0 + v1) / 2] };
}
