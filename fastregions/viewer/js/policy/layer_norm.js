// LayerNorm and RMSNorm, as `Norm` in `policy/network.py` computes them.

/** @import { Norm } from "../data/schema.js" */
import { dot, sum } from "../support/numbers.js";

/**
 * Subtracts the mean for LayerNorm. RMSNorm leaves the values as they are.
 * @param {Norm} norm
 * @param {Float64Array} values
 */
function centre(norm, values) {
  if (!norm.centred) return values;
  const mean = sum(values) / values.length;
  return values.map((value) => value - mean);
}

/**
 * Returns the result before gain and shift, and what the values were divided by.
 * @param {Norm} norm
 * @param {Float64Array} z
 */
function standardize(norm, z) {
  const centred = centre(norm, z);
  let spread = Math.sqrt(dot(centred, centred) / z.length + norm.epsilon);
  if (spread === 0) spread = 1; // With no epsilon, zeros stay zeros.
  return { standard: centred.map((value) => value / spread), spread };
}

/**
 * @param {Norm} norm
 * @param {Float64Array} z
 */
export function applyNorm(norm, z) {
  return standardize(norm, z).standard.map((value, unit) => norm.gain[unit] * value + norm.shift[unit]);
}

/**
 * Turns a gradient with respect to the norm's result into one with respect to its input `z`.
 * @param {Norm} norm
 * @param {Float64Array} z
 * @param {Float64Array} gradient
 */
export function backpropagateNorm(norm, z, gradient) {
  const { standard, spread } = standardize(norm, z);
  const scaled = gradient.map((value, unit) => value * norm.gain[unit]);
  const along = dot(scaled, standard) / z.length;
  const across = scaled.map((value, unit) => (value - standard[unit] * along) / spread);
  return centre(norm, across);
}
