// Unpack an epoch's arrays, and evaluate its policy as the Python package does.

const ARRAY_TYPES = { "u1": Uint8Array, "<u4": Uint32Array, "<f4": Float32Array, "<f8": Float64Array };

async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(unpack));
  if (value.type in ARRAY_TYPES) {
    const bytes = Uint8Array.from(atob(value.data), (letter) => letter.charCodeAt(0));
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    return new ARRAY_TYPES[value.type](await new Response(stream).arrayBuffer());
  }
  const values = await Promise.all(Object.values(value).map(unpack));
  return Object.fromEntries(Object.keys(value).map((key, index) => [key, values[index]]));
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const entry = (values, index) => values[values.length > 1 ? index : 0];

function erf(x) {
  if (Math.abs(x) > 6) return Math.sign(x);
  let term = x, sum = x;
  for (let n = 1; Math.abs(term) > 1e-17 * Math.abs(sum); n++) sum += term *= 2 * x * x / (2 * n + 1);
  return 2 / Math.sqrt(Math.PI) * Math.exp(-x * x) * sum;
}

const ACTIVATIONS = {
  relu: (z) => Math.max(z, 0),
  leaky_relu: (z, slope) => (z > 0 ? z : slope * z),
  tanh: (z) => Math.tanh(z),
  elu: (z, alpha) => (z > 0 ? z : alpha * Math.expm1(z)),
  silu: (z) => z / (1 + Math.exp(-z)),
  gelu: (z) => 0.5 * z * (1 + erf(z / Math.SQRT2)),
  gelu_tanh: (z) => 0.5 * z * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (z + 0.044715 * z ** 3))),
};

function dense(weight, bias, inputs) {
  const n = inputs.length, out = new Array(weight.length / n);
  for (let row = 0; row < out.length; row++) {
    let sum = entry(bias, row);
    for (let i = 0; i < n; i++) sum += weight[row * n + i] * inputs[i];
    out[row] = sum;
  }
  return out;
}

function forward(policy, state) {
  const limit = policy.clip ?? Infinity, bits = [];
  const scaled = state.map((value, i) => (value - policy.mean[i]) / policy.std[i]);
  let features = scaled.map((value) => clamp(value, -limit, limit));
  policy.activations.forEach(([name, parameter], layer) => {
    const activate = ACTIVATIONS[name];
    features = dense(...policy.layers[layer], features);
    for (let unit = 0; unit < features.length; unit++) {
      bits.push(features[unit] > 0);
      features[unit] = activate(features[unit], parameter);
    }
  });
  if (policy.clip) bits.push(...scaled.map((z) => z > limit), ...scaled.map((z) => z < -limit));
  return { bits, features, output: dense(...policy.layers.at(-1), features) };
}

// The rows of K, such that output = K·state + b on the region with these bits.
function gainRows(policy, bits) {
  const hidden = policy.layers.slice(0, -1), [last, lastBias] = policy.layers.at(-1);
  const width = last.length / lastBias.length, nHidden = hidden.reduce((sum, [, bias]) => sum + bias.length, 0);
  return Array.from(lastBias, (_, output) => {
    let row = Array.from(last.subarray(output * width, (output + 1) * width)), end = nHidden;
    for (let layer = hidden.length - 1; layer >= 0; layer--) {
      const [weight, bias] = hidden[layer], n = weight.length / bias.length, before = new Array(n).fill(0);
      end -= bias.length;
      row.forEach((value, unit) => {
        const gain = value * (bits[end + unit] ? 1 : policy.activations[layer][1]);
        for (let i = 0; i < n; i++) before[i] += gain * weight[unit * n + i];
      });
      row = before;
    }
    return row.map((value, i) => (bits[nHidden + i] || bits[nHidden + row.length + i] ? 0 : value / policy.std[i]));
  });
}

function groupRanges(head, output) {
  let start = 0;
  return (head.groups ?? [output.length]).map((size) => [start, start += size]);
}

function action(head, output, component) {
  if (head.kind === "argmax" || head.kind === "softmax") {
    const [start, end] = head.groups ? groupRanges(head, output)[component] : [0, output.length];
    let best = start;
    for (let i = start; i < end; i++) if (output[i] > output[best]) best = i;
    return best - start;
  }
  const limit = head.mean_clip ?? Infinity, value = clamp(output[component], -limit, limit);
  if (head.kind === "binary") return Number(value > 0);
  if (head.kind === "linear") return value;
  const low = head.low ? entry(head.low, component) : -1, high = head.high ? entry(head.high, component) : 1;
  return head.kind === "clip" ? clamp(value, low, high) : low + 0.5 * (Math.tanh(value) + 1) * (high - low);
}

function probability(head, output, component) {
  if (head.kind === "binary") return 1 / (1 + Math.exp(-output[component]));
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
  const logStd = entry(head.std_weight ? dense(head.std_weight, head.log_std, features) : head.log_std, component);
  return Math.exp(head.log_std_range ? clamp(logStd, ...head.log_std_range) : logStd);
}

// The region with these bits, or -1. Patterns are in byte order.
function findRegion(map, bits) {
  const size = Math.ceil(map.nBits / 8), wanted = new Uint8Array(size);
  bits.forEach((bit, i) => { wanted[i >> 3] |= bit << (7 - (i & 7)); });
  let low = 0, high = map.areas.length;
  while (low < high) {
    const middle = (low + high) >> 1;
    let order = 0;
    for (let i = 0; i < size && !order; i++) order = map.patterns[middle * size + i] - wanted[i];
    if (!order) return middle;
    if (order < 0) low = middle + 1; else high = middle;
  }
  return -1;
}

// Positions (u, v) run from 0 to 1 across the window.
function stateAt(run, u, v) {
  const x = run.x[0] + u * (run.x[1] - run.x[0]), y = run.y[0] + v * (run.y[1] - run.y[0]);
  return run.origin.map((value, i) => value + x * run.basis[0][i] + y * run.basis[1][i]);
}
