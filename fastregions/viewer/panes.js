// What is shown: one or two panes under one zoom, and what is selected in them.
// A pane's `frame` is the range of states that the whole view stands for. Points and views are shares of it.

const shown = {
  panes: [],  // each has a run and the index of an epoch; `draw` adds its map, mode, scale and box
  view: [0, 0, 1, 1],
  color: [DATA.first.color, DATA.first.component],  // the wish, which a run may lack
  pointer: { pane: 0, point: [0.5, 0.5] },
  selection: null,  // { pane, point } if pinned, or { pane, episode, step }
  playing: false,
};
const PANE_LETTERS = "AB";

const epochOf = ({ run, index }) => run.epochs[index];
const isOn = (id) => byId(id).checked;

function nearestIndex(run, epoch) {
  const distances = run.epochs.map((each) => Math.abs(each.epoch - epoch));
  return distances.indexOf(distances.reduce((least, each) => Math.min(least, each)));
}

// Whether they are on the same axes, and their windows overlap.
function areComparable(first, second) {
  const overlap = ["x", "y"].every((axis) => first[axis][0] < second[axis][1] && second[axis][0] < first[axis][1]);
  const sameAxes = first.states.length === second.states.length && same(first.axisNames, second.axisNames);
  return overlap && (sameAxes || same(first.states, second.states));
}

// Comparable runs share a frame that holds both windows, so that a place is the same in both.
function setPanes(panes) {
  const [first, second = first] = panes.map(({ run }) => run);
  const both = (axis) => [Math.min(first[axis][0], second[axis][0]), Math.max(first[axis][1], second[axis][1])];
  shown.panes = panes.map(({ run, index }) => (
    { run, index, frame: areComparable(first, second) ? { x: both("x"), y: both("y") } : { x: run.x, y: run.y } }));
}

const valuesAt = ({ x, y }, [u, v]) => [between(x, u), between(y, v)];
const sharesAt = ({ x, y }, [across, up]) => [shareOf(x, across), shareOf(y, up)];
const fillsFrame = ({ run, frame }) => same([run.x, run.y], [frame.x, frame.y]);
// Between a pane's frame and its run's own window.
const inWindow = (pane, point) => (fillsFrame(pane) ? point : sharesAt(pane.run, valuesAt(pane.frame, point)));
const inFrame = (pane, point) => (fillsFrame(pane) ? point : sharesAt(pane.frame, valuesAt(pane.run, point)));
const isInside = (point) => point.every((share) => share >= 0 && share <= 1);

function rangesInView({ frame }) {
  const [u0, v0, u1, v1] = shown.view;
  return { x: [between(frame.x, u0), between(frame.x, u1)], y: [between(frame.y, v0), between(frame.y, v1)] };
}

const viewOfWindow = (pane) => [...inWindow(pane, shown.view.slice(0, 2)), ...inWindow(pane, shown.view.slice(2))];

// The part of a pane's window that is in view, or null.
function partInView(pane) {
  const [u0, v0, u1, v1] = viewOfWindow(pane).map((share) => clamp(share, 0, 1));
  return u0 < u1 && v0 < v1 ? [u0, v0, u1, v1] : null;
}

// Vertices are stored to 2^-32 of the window, and states to float64. A smaller view would show either.
function leastSpan([low, high]) {
  return Math.max(1e-6, 1e-12 * Math.max(Math.abs(low), Math.abs(high)) / (high - low));
}

function setView(u, v, spanU, spanV) {
  const { frame } = shown.panes[0];
  [spanU, spanV] = [clamp(spanU, leastSpan(frame.x), 1), clamp(spanV, leastSpan(frame.y), 1)];
  [u, v] = [clamp(u, 0, 1 - spanU), clamp(v, 0, 1 - spanV)];
  shown.view = [u, v, u + spanU, v + spanV];
}

function setRanges({ x, y }) {
  const [[u0, v0], [u1, v1]] = [0, 1].map((end) => sharesAt(shown.panes[0].frame, [x[end], y[end]]));
  setView(u0, v0, u1 - u0, v1 - v0);
}

const findMode = (run, [kind, component]) => run.modes.find((mode) => mode.kind === kind && mode.component === component);

function commonModes() {
  return shown.panes[0].run.modes.filter(({ kind, component }) => shown.panes.every(({ run }) => findMode(run, [kind, component])));
}

// The colour that was asked for, else another of its kind, else patterns.
function currentColor() {
  const modes = commonModes(), { kind, component } = findMode({ modes }, shown.color) ?? findMode({ modes }, [shown.color[0], 0]) ?? modes[0];
  return [kind, component];
}

const countSteps = (run, episode) => episode.states.length / run.states.length;
const stateOfStep = (run, episode, step) => Array.from(episode.states.slice(step * run.states.length, (step + 1) * run.states.length));

// An episode's points in its run's window. One of NaNs breaks the line.
function pointsOf(run, episode) {
  const project = (state) => run.projection.rows.map(
    (row, axis) => row.reduce((sum, weight, i) => sum + weight * state[i], run.projection.offset[axis]));
  const { points } = episode;
  return episode.line ??= points ? upTo(points.length / 2).map((i) => [points[2 * i], points[2 * i + 1]])
    : upTo(episode.length).map((step) => project(stateOfStep(run, episode, step)));
}

// A pin stands for a state, and so means nothing on other axes. A step is of each pane's own episode.
function showsSelection({ run }) {
  const { selection, panes } = shown;
  return selection && (!selection.point || areComparable((panes[selection.pane] ?? panes[0]).run, run));
}

// What a selection, or the pointer, picks out in a pane: a `state`, its `point` in the window, and its `region`.
function pick(pane, { point, episode: number, step }) {
  const { run, map } = pane, episode = map.episodes[number];
  let found;
  if (point) {
    found = { point: inWindow(pane, point), isOnWindow: true };
    if (!isInside(found.point)) return null;
    found.state = stateAt(run, ...found.point);
  } else {
    if (!episode?.states.length) return null;
    step = Math.min(step, countSteps(run, episode) - 1);
    episode.stops ??= pointsOf(run, episode).filter(([u]) => !Number.isNaN(u));
    found = { point: episode.stops[step], state: stateOfStep(run, episode, step), step, reward: episode.rewards?.[step] };
    found.isOnWindow = !map.projected && isInside(found.point);
  }
  const made = forward(map.policy, found.state, workspace(map.policy), true);
  return { ...found, made, region: findRegion(map, made.bits) };
}
