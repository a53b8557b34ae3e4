// What each colour mode shows at a position (u, v) of a run's window.

// Any other operation of a surface is Math's function of that name.
const OPERATIONS = {
  add: (a, b) => a + b, subtract: (a, b) => a - b, multiply: (a, b) => a * b,
  reciprocal: (a) => 1 / a, power: Math.pow, mod: (a, b) => a - b * Math.floor(a / b),
};

// Positions (u, v) run from 0 to 1 across the window.
function stateAt(run, u, v) {
  const point = { x: run.x[0] + u * (run.x[1] - run.x[0]), y: run.y[0] + v * (run.y[1] - run.y[0]) };
  const value = (tree) => (Array.isArray(tree) ? (OPERATIONS[tree[0]] ?? Math[tree[0]])(...tree.slice(1).map(value)) : point[tree] ?? tree);
  return run.states.map(value);
}

// A forward pass whose result lasts only until the next.
const evaluate = (policy, state) => forward(policy, state, policy.reused ??= workspace(policy));
const jacobian = (policy, state) => gainRows(policy, evaluate(policy, state));
const gain = (run, policy, u, v) => Math.hypot(...jacobian(policy, stateAt(run, u, v)).map((row) => Math.hypot(...row)));

function actionGain(run, policy, u, v) {
  const made = evaluate(policy, stateAt(run, u, v)), { kind, low, high, mean_clip: clip } = policy.head;
  return Math.hypot(...gainRows(policy, made).map((row, i) => {
    const z = made.output[i], isFlat = Math.abs(z) >= (clip ?? Infinity) || (kind === "clip" && (z <= entry(low, i) || z >= entry(high, i)));
    const slope = kind === "tanh" ? (low ? (entry(high, i) - entry(low, i)) / 2 : 1) / Math.cosh(z) ** 2 : 1;
    return isFlat ? 0 : slope * Math.hypot(...row);
  }));
}

// As `measure/bending.py` defines it.
function curvature(run, policy, u, v) {
  const state = stateAt(run, u, v), here = jacobian(policy, state), moved = [stateAt(run, u + run.step, v), stateAt(run, u, v + run.step)];
  const bends = moved.flatMap((each) => jacobian(policy, each).flatMap((row, output) => moved.map(
    (toward) => row.reduce((sum, slope, i) => sum + (slope - here[output][i]) * (toward[i] - state[i]), 0))));
  return Math.hypot(...bends) / run.step ** 2;
}

const bin = (share, count) => clamp(Math.floor(share * count), 0, count - 1);

function gridField(bins) {
  const side = Math.sqrt(bins.length);
  return { field: (u, v) => bins[bin(v, side) * side + bin(u, side)] };
}

// How a mode colours: `rgb` or values `perRegion`, or a `field` of (u, v, region). A slow field runs the network.
function valuesOf(run, map, { kind, component }) {
  const { policy, planes } = map, { head } = policy, packed = kind === "basin" ? map.loop : map.shading[kind];
  if (packed) return packed.bins ? gridField(packed.bins) : packed;
  const madeAt = (u, v) => evaluate(policy, stateAt(run, u, v));
  if (kind === "std") {
    if (head.std_weight || head.sde_std) return { field: (u, v) => spread(head, featuresOf(policy, madeAt(u, v)), component), slow: true };
    const constant = head.log_std ? spread(head, [], component) : NaN;
    return { field: () => constant };
  }
  const ofSlopes = { gain, curvature, "action-gain": actionGain }[kind];
  if (ofSlopes) return { field: (u, v) => ofSlopes(run, policy, u, v), slow: true };
  const finish = { action, probability, output: (_, output) => optionValues(head, output)[component] }[kind];
  if (!finish) return { field: () => NaN };
  if (!planes) return { field: (u, v) => finish(head, madeAt(u, v).output, component), slow: true };
  const output = new Float64Array(policy.steps.at(-1).bias.length);
  return {
    field(u, v, region) {
      for (let i = 0, at = 3 * region * output.length; i < output.length; i++, at += 3) {
        output[i] = planes[at] * u + planes[at + 1] * v + planes[at + 2];
      }
      return finish(head, output, component);
    },
  };
}

// The mode's value at one position, from the network itself where it can be. Undefined if it has none.
function valueAt(run, map, mode, [u, v], region) {
  const { field, perRegion } = valuesOf(run, { ...map, planes: null }, mode);
  return field ? field(u, v) : perRegion?.[region];
}
