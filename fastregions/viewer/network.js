// Evaluate a policy's network as the Python package does.
// ACTIVATIONS and SLOPES come before this script, written from the package's own table.

function erfc(x) {
  if (Math.abs(x) > 6) return 1 - Math.sign(x);
  let term = x, sum = x;
  for (let n = 1; Math.abs(term) > 1e-17 * Math.abs(sum); n++) sum += term *= 2 * x * x / (2 * n + 1);
  return 1 - 2 / Math.sqrt(Math.PI) * Math.exp(-x * x) * sum;
}

// Adds weight·inputs to `sums`. With no weight, it adds the inputs themselves.
function addProduct(sums, weight, inputs) {
  const n = inputs.length;
  for (let row = 0; row < sums.length; row++) {
    if (!weight) { sums[row] += inputs[row]; continue; }
    // Four sums, because each addition waits for the one before it.
    let a = 0, b = 0, c = 0, d = 0, i = 0, at = row * n;
    for (; i + 3 < n; i += 4, at += 4) {
      a += weight[at] * inputs[i];
      b += weight[at + 1] * inputs[i + 1];
      c += weight[at + 2] * inputs[i + 2];
      d += weight[at + 3] * inputs[i + 3];
    }
    for (; i < n; i++, at++) a += weight[at] * inputs[i];
    sums[row] += (a + b) + (c + d);
  }
  return sums;
}

const meanOf = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

function standardize({ centred, epsilon }, z) {
  const mean = centred ? meanOf(z) : 0, spread = Math.sqrt(meanOf(z.map((value) => (value - mean) ** 2)) + epsilon) || 1;
  return { standard: z.map((value) => (value - mean) / spread), spread };
}

const normalize = (norm, z) => standardize(norm, z).standard.map((value, i) => norm.gain[i] * value + norm.shift[i]);

// Turn a gradient by a norm's result into one by its input `z`.
function pullBack(norm, z, gradient) {
  const { standard, spread } = standardize(norm, z), scaled = gradient.map((value, i) => value * norm.gain[i]);
  const along = meanOf(scaled.map((value, i) => value * standard[i]));
  const across = scaled.map((value, i) => (value - standard[i] * along) / spread), mean = norm.centred ? meanOf(across) : 0;
  return across.map((value) => value - mean);
}

function activate({ name, parameters: [first, second], hinges, firstBit }, z, bits, values) {
  for (let hinge = 0, bit = firstBit; hinge < hinges.length; hinge++) {
    const { side, at } = hinges[hinge];
    for (let i = 0; i < z.length; i++) bits[bit++] = side * (z[i] - entry(at, i)) > 0 ? 1 : 0;
  }
  const formula = ACTIVATIONS[name];
  for (let i = 0; i < z.length; i++) values[i] = formula(z[i], first && entry(first, i), second && entry(second, i));
}

// Move each unit onto its kink if it lies within rounding of it, so that one that is always zero reads as off.
function settle(z, { terms, bias, activation }, values) {
  return z.map((value, unit) => {
    let size = Math.abs(bias[unit]);
    for (const [source, weight] of terms) {
      const inputs = values[source];
      size += weight ? inputs.reduce((sum, input, i) => sum + Math.abs(input * weight[unit * inputs.length + i]), 0) : Math.abs(inputs[unit]);
    }
    return activation.hinges.map(({ at }) => entry(at, unit)).find((at) => Math.abs(value - at) <= 2 ** -43 * size) ?? value;
  });
}

// Room for all that `forward` makes, by step. Allocating it takes longer than a small network's arithmetic.
function workspace({ steps, mean, nBits }) {
  const made = { bits: new Uint8Array(nBits), totals: [], preactivations: [], values: [new Float64Array(mean.length)] };
  for (const { makes, bias, activation } of steps) {
    made.totals[makes] = new Float64Array(bias.length);
    if (activation) made.values[makes] = new Float64Array(bias.length);
  }
  return made;
}

function forward(policy, state, made = workspace(policy), careful = false) {
  const { bits, totals, preactivations, values } = made;
  for (let i = 0; i < state.length; i++) values[0][i] = (state[i] - policy.mean[i]) / policy.std[i];
  for (const step of policy.steps) {
    const { makes, terms, bias, norm, activation } = step;
    let z = totals[makes];
    z.set(bias);
    for (const [source, weight] of terms) addProduct(z, weight, values[source]);
    if (norm) z = normalize(norm, z);
    else if (careful && activation) z = settle(z, step, values);
    preactivations[makes] = z;
    if (activation) activate(activation, z, bits, values[makes]);
    else values[makes] = z;
  }
  made.output = values.at(-1);
  return made;
}

// What the last layer was given, where `forward` made these.
const featuresOf = (policy, { values }) => policy.steps.at(-1).terms.flatMap(([source]) => [...values[source]]);

function slopeOf({ name, parameters: [first], hinges, passes, firstBit }, bits, z, unit) {
  if (SLOPES[name]) return SLOPES[name](z[unit], first && entry(first, unit));
  let slope = Number(passes);
  for (let hinge = 0; hinge < hinges.length; hinge++) {
    const { weight, side, leak } = hinges[hinge];
    slope += weight * side * (bits[firstBit + hinge * z.length + unit] ? 1 : entry(leak, unit));
  }
  return slope;
}

// The rows of K, the output's derivative by the state, where `forward` made these. It works from the output back.
function gainRows(policy, made) {
  const { bits, totals, preactivations, values } = made, last = policy.steps.at(-1);
  const gradients = made.gradients ??= values.map(({ length }) => new Float64Array(length));
  return upTo(last.bias.length).map((output) => {
    gradients.forEach((gradient) => gradient.fill(0));
    gradients[last.makes][output] = 1;
    for (let place = policy.steps.length - 1; place >= 0; place--) {
      const { makes, terms, norm, activation } = policy.steps[place];
      let byTotal = gradients[makes];
      for (let unit = 0; activation && unit < byTotal.length; unit++) byTotal[unit] *= slopeOf(activation, bits, preactivations[makes], unit);
      if (norm) byTotal = pullBack(norm, totals[makes], byTotal);
      for (const [source, weight] of terms) {
        if (source === makes) continue;  // the input's clip works in place
        const sums = gradients[source], n = sums.length;
        for (let unit = 0; unit < byTotal.length; unit++) {
          const value = byTotal[unit];
          if (!weight) sums[unit] += value;
          else if (value) for (let i = 0, at = unit * n; i < n; i++) sums[i] += value * weight[at + i];
        }
      }
    }
    return [...gradients[0]].map((value, i) => value / policy.std[i]);
  });
}

// The region with these bits, or -1. Patterns are in byte order.
function findRegion(map, bits) {
  const size = Math.ceil(map.policy.nBits / 8), wanted = new Uint8Array(size);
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
