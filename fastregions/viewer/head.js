// From a network's output to the action, as `policy/head.py` does it.

const isChoice = (head) => head.kind === "argmax" || head.kind === "softmax";

function groupRanges(head, output) {
  let start = 0;
  return (head.groups ?? [output.length]).map((size) => [start, start += size]);
}

// A distributional head has a row of logits for each action, whose value is their mean over the atoms.
function optionValues({ atoms }, output) {
  if (!atoms) return output;
  return Array.from({ length: output.length / atoms.length }, (_, option) => {
    const logits = output.slice(option * atoms.length, (option + 1) * atoms.length), top = Math.max(...logits);
    const weights = logits.map((logit) => Math.exp(logit - top));
    return weights.reduce((sum, weight, i) => sum + weight * atoms[i], 0) / weights.reduce((sum, weight) => sum + weight);
  });
}

function countActions(head, output) {
  if (isChoice(head)) return head.groups?.length ?? 1;
  return output.length / (head.kind === "beta" ? 2 : 1);
}

function action(head, output, component) {
  const limit = head.mean_clip ?? Infinity;
  if (isChoice(head)) {
    output = optionValues(head, head.mean_clip ? output.map((value) => clamp(value, -limit, limit)) : output);
    const [start, end] = head.groups ? groupRanges(head, output)[component] : [0, output.length];
    let best = start;
    for (let i = start; i < end; i++) if (output[i] > output[best]) best = i;
    return best - start;
  }
  const value = clamp(output[component], -limit, limit);
  if (head.kind === "binary") return Number(value > 0);
  if (head.kind === "linear") return value;
  const low = head.low ? entry(head.low, component) : -1, high = head.high ? entry(head.high, component) : 1;
  if (head.kind === "beta") {
    const [alpha, beta] = [0, output.length / 2].map((half) => ACTIVATIONS.softplus(output[half + component], 1) + 1);
    return low + alpha / (alpha + beta) * (high - low);
  }
  return head.kind === "clip" ? clamp(value, low, high) : low + 0.5 * (Math.tanh(value) + 1) * (high - low);
}

function probability(head, output, component) {
  if (head.kind === "binary") return 1 / (1 + Math.exp(-output[component]));
  output = optionValues(head, output);
  const [start, end] = groupRanges(head, output).find(([, stop]) => component < stop);
  let sum = 0;
  for (let i = start; i < end; i++) sum += Math.exp(output[i] - output[component]);
  return 1 / sum;
}

function spread(head, features, component) {
  if (head.sde_std) {
    const n = head.sde_std.length / features.length;
    return Math.sqrt(features.reduce((sum, z, i) => sum + (z * head.sde_std[i * n + component]) ** 2, 1e-6));
  }
  const n = features.length, [varying] = head.std_weight ? addProduct([0], head.std_weight.slice(component * n, (component + 1) * n), features) : [0];
  const logStd = entry(head.log_std, component) + varying;
  return Math.exp(head.log_std_range ? clamp(logStd, ...head.log_std_range) : logStd);
}

const actionsOf = (head, output) => upTo(countActions(head, output)).map((i) => action(head, output, i));
