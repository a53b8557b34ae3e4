// Small helpers for numbers and lists.

/** @typedef {ArrayLike<number> & Iterable<number>} Numbers A plain array or a typed one. */

/**
 * @param {number} value
 * @param {number} low
 * @param {number} high
 */
export function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

/**
 * Returns 0, 1, ..., length - 1, as Python's `range` does.
 * @param {number} length
 */
export function range(length) {
  return Array.from({ length }, (_, index) => index);
}

/**
 * Reads an array that holds either one value for each index, or a single value for all, as NumPy does.
 * @param {Numbers} values
 * @param {number} index
 */
export function broadcastAt(values, index) {
  return values[values.length > 1 ? index : 0];
}

/**
 * @template T
 * @param {ArrayLike<T>} items
 */
export function lastOf(items) {
  return items[items.length - 1];
}

/**
 * @template T
 * @param {T[]} items
 */
export function unique(items) {
  return [...new Set(items)];
}

/** @param {number[] | Float64Array} values */
export function sum(values) {
  let total = 0;
  for (let i = 0; i < values.length; i++) total += values[i];
  return total;
}

/**
 * @param {Numbers} first
 * @param {Numbers} second
 */
export function dot(first, second) {
  let total = 0;
  for (let i = 0; i < first.length; i++) total += first[i] * second[i];
  return total;
}

/**
 * Compares by content, as `==` does for Python's lists and dicts.
 * @param {unknown} first
 * @param {unknown} second
 */
export function areEqual(first, second) {
  return JSON.stringify(first) === JSON.stringify(second);
}
