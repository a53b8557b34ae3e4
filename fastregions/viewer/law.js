// The law at a state, from K and b to the action: to read, as JSON, and as NumPy.

const writeNumber = (value, digits, infinity) => (Number.isFinite(value) ? format(value, digits) : (value < 0 ? "-" : "") + infinity);
const TO_READ = { times: "·", dot: "·", library: "", number: (value) => writeNumber(value, 7, "inf"), array: (items) => items };
const AS_NUMPY = {
  times: " * ", dot: " @ ", library: "np.", number: (value) => writeNumber(value, 17, "np.inf"), array: (items) => `np.array(${items})`,
};
const NUMPY_HELPERS = {
  softplus: "def softplus(z):\n    return np.logaddexp(0, z)",
  softmax: "def softmax(z):\n    weights = np.exp(z - z.max(axis=-1, keepdims=True))\n    return weights / weights.sum(axis=-1, keepdims=True)",
};

// Assignments [name, expression] that lead from K, s and b to the action, in one of those notations.
function lawSteps({ run, map }, { times, dot, library, number, array }) {
  const { head, steps } = map.policy, nOutputs = steps.at(-1).bias.length, result = run.givesValues ? "v" : "a";
  const call = (name, ...operands) => `${name in NUMPY_HELPERS ? "" : library}${name}(${operands.join(", ")})`;
  const numbers = (values) => (values.every((value) => value === values[0]) ? number(values[0]) : array(`[${values.map(number).join(", ")}]`));
  const count = countActions(head, { length: nOutputs });
  const [low, high] = [head.low ?? [-1], head.high ?? [1]].map((bound) => upTo(count).map((i) => entry(bound, i)));
  const stretched = (offsets, factors, inner) => (
    (offsets.some(Boolean) ? `${numbers(offsets)} + ` : "") + (factors.some((factor) => factor !== 1) ? numbers(factors) + times : "") + inner);
  let z = `K${dot}s + b`;
  if (head.kind === "beta") {
    const [alpha, beta] = [`z[0:${count}]`, `z[${count}:${nOutputs}]`];
    return [["z", `${call("softplus", z)} + 1`], [result, stretched(low, high.map((top, i) => top - low[i]), `${alpha} / (${alpha} + ${beta})`)]];
  }
  if (head.mean_clip) z = call("clip", z, number(-head.mean_clip), number(head.mean_clip));
  if (head.kind === "linear") return [[result, z]];
  if (head.kind === "binary") return [[result, `${z} > 0`]];
  if (head.kind === "clip") return [[result, call("clip", z, numbers(low), numbers(high))]];
  if (head.kind === "tanh") {
    return [[result, stretched(high.map((top, i) => (top + low[i]) / 2), high.map((top, i) => (top - low[i]) / 2), call("tanh", z))]];
  }
  if (head.atoms) z = `${call("softmax", call("reshape", z, `(${nOutputs / head.atoms.length}, ${head.atoms.length})`))}${dot}atoms`;
  const name = head.kind === "argmax" ? "Q" : "logits";
  const choices = head.groups && groupRanges(head).map(([start, end]) => call("argmax", `${name}[${start}:${end}]`));
  return [[name, z], [result, choices ? array(`[${choices.join(", ")}]`) : call("argmax", name)]];
}

// `picked` is from `pick`. `digits` are enough for the printed K·s + b to give the output, though its terms cancel.
function gainsAt({ policy }, { state, made }) {
  const K = gainRows(policy, made), b = K.map((row, i) => row.reduce((rest, slope, j) => rest - slope * state[j], made.output[i]));
  const cancelled = K.map((row, i) => row.reduce((sum, slope, j) => sum + Math.abs(slope * state[j]), 0) / Math.max(1, Math.abs(made.output[i])));
  return { K, b, digits: clamp(6 + Math.floor(Math.log10(Math.max(1, ...cancelled))), 6, 17) };
}

const lawToRead = (pane) => lawSteps(pane, TO_READ).map(([name, value], i) => `${name} ${i || pane.map.linear ? "=" : "≈"} ${value}`).join("\n");

function lawAsJson(pane, picked) {
  const { run, map } = pane, { head } = map.policy, { K, b } = gainsAt(map, picked);
  const parts = ["kind", "low", "high", "mean_clip", "groups", "atoms"].filter((name) => head[name]);
  const law = {
    run: run.name,
    epoch: map.epoch,
    region: picked.region < 0 ? null : picked.region,
    holds: map.linear ? "throughout the region" : "at this state, to first order",
    state: picked.state,
    action: actionsOf(head, picked.made.output),
    formula: lawToRead(pane),
    K,
    b,
    head: Object.fromEntries(parts.map((name) => [name, ArrayBuffer.isView(head[name]) ? [...head[name]] : head[name]])),
    pattern: picked.made.bits.join(""),
  };
  return `{\n${Object.entries(law).map(([name, value]) => `  "${name}": ${JSON.stringify(value)}`).join(",\n")}\n}\n`;
}

function lawAsNumpy(pane, picked) {
  const { run, map } = pane, { atoms } = map.policy.head, { K, b } = gainsAt(map, picked), steps = lawSteps(pane, AS_NUMPY);
  const body = steps.map(([name, value]) => `    ${name} = ${value}\n`).join("");
  const where = [run.name, map.stage, picked.region >= 0 && `${map.cell} ${picked.region}`].filter(Boolean).join(", ");
  const constants = [
    "import numpy as np\n",
    `# ${where}`,
    map.linear ? "# The law holds throughout the region of this state." : "# The law holds at this state, to first order.",
    `state = np.array(${vector(picked.state, 17)})`,
    `K = np.array([\n${K.map((row) => `    ${vector(row, 17)},\n`).join("")}])`,
    `b = np.array(${vector(b, 17)})`,
    ...(atoms ? [`atoms = np.array(${vector(atoms, 17)})`] : []),
  ];
  const helpers = Object.keys(NUMPY_HELPERS).filter((name) => body.includes(name)).map((name) => NUMPY_HELPERS[name]);
  return [constants.join("\n"), ...helpers, `def act(s):\n${body}    return ${steps.at(-1)[0]}\n`].join("\n\n\n");
}
