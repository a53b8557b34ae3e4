// Numbers as text.

/** @import { Numbers } from "./numbers.js" */

/** This many significant digits tell any two float64 values apart. */
export const ALL_DIGITS = 17;

/**
 * Rounds to significant digits, and leaves off trailing zeros.
 * @param {number} value
 */
export function formatNumber(value, digits = 6) {
  return String(Number(value.toPrecision(digits)));
}

/** @param {Numbers} values */
export function formatVector(values, digits = 6) {
  const items = Array.from(values, (value) => formatNumber(value, digits));
  return `[${items.join(", ")}]`;
}
