// Choosing and labelling the ticks of axes and colour bars.

/** @import { ContinuousScale } from "../painting/scales.js" */
/** @import { Interval } from "../support/geometry.js" */
import { shareOf, span } from "../support/geometry.js";
import { clamp, range } from "../support/numbers.js";
import { textWidth } from "../support/svg.js";

/** @typedef {{ value: number, text: string }} Tick A minor tick has no text. */

/** Allows for rounding, so that a tick at the very end of an interval is kept. */
const SLACK = 1e-9;
/** The same for logarithmic scales, whose limits may come from float32 values. */
const LOG_SLACK = 1e-6;
const PIXELS_BETWEEN_LABELS = 14;

/**
 * Returns the smallest of 1, 2 or 5 times a power of ten that is at least `least`.
 * @param {number} least
 */
function roundStep(least) {
  const decade = 10 ** Math.floor(Math.log10(least));
  const factor = [1, 2, 5].find((candidate) => candidate * decade >= least * (1 - SLACK)) ?? 10;
  return factor * decade;
}

/**
 * Writes a value with just enough digits to tell it from the ticks beside it.
 * @param {number} value
 * @param {number} step
 * @param {Interval} interval
 */
function tickText(value, step, [low, high]) {
  const size = Math.max(Math.abs(low), Math.abs(high));
  const powerOfLastDigit = Math.floor(Math.log10(step) + SLACK);
  if (size >= 1e-3 && size < 1e7) return value.toFixed(Math.max(0, -powerOfLastDigit));
  if (value === 0) return "0";
  return value.toExponential(clamp(Math.floor(Math.log10(size)) - powerOfLastDigit, 0, 16));
}

/**
 * Returns evenly spaced round values. There are at most about `count` of them.
 * @param {Interval} interval
 * @param {number} count
 * @returns {Tick[]}
 */
export function linearTicks(interval, count, leastStep = 0) {
  const step = roundStep(Math.max(span(interval) / count, leastStep));
  const first = Math.ceil(interval[0] / step - SLACK);
  const last = Math.floor(interval[1] / step + SLACK);
  return range(last - first + 1).map((index) => {
    const value = (first + index) * step;
    return { value, text: tickText(value, step, interval) };
  });
}

/**
 * Returns the width of the widest label, in pixels.
 * @param {Tick[]} ticks
 */
export function widestLabel(ticks) {
  return Math.max(0, ...ticks.map(({ text }) => textWidth(text)));
}

/**
 * Returns as many ticks as fit side by side on a horizontal axis.
 * @param {Interval} interval
 * @param {number} pixels The axis's length.
 */
export function horizontalTicks(interval, pixels, leastStep = 0) {
  for (let count = 8; count > 1; count--) {
    const ticks = linearTicks(interval, count, leastStep);
    let gap = pixels;
    if (ticks.length > 1) gap *= shareOf(interval, ticks[1].value) - shareOf(interval, ticks[0].value);
    if (gap >= widestLabel(ticks) + PIXELS_BETWEEN_LABELS) return ticks;
  }
  return linearTicks(interval, 1, leastStep);
}

/** @param {number} value */
function logTickText(value) {
  return value >= 1e-3 && value < 1e5 ? String(value) : value.toExponential();
}

/**
 * Labels the powers of ten, and over a short range also their doubles and fives. The rest are minor ticks.
 * @param {Interval} interval
 * @returns {Tick[]}
 */
function logTicks([low, high]) {
  if (high / low < 4) return linearTicks([low, high], 5);
  const firstPower = Math.floor(Math.log10(low));
  const nPowers = Math.ceil(Math.log10(high)) - firstPower + 1;
  const powersPerLabel = Math.ceil(nPowers / 10);
  const labelledDigits = high / low < 300 ? [1, 2, 5] : [1];
  const lastDigit = powersPerLabel > 1 ? 1 : 9;
  const ticks = [];
  for (let i = 0; i < nPowers; i++) {
    for (let digit = 1; digit <= lastDigit; digit++) {
      const value = Number(`${digit}e${firstPower + i}`); // Multiplying could give 0.30000000000000004.
      const isLabelled = labelledDigits.includes(digit) && i % powersPerLabel === 0;
      if (value >= low * (1 - LOG_SLACK) && value <= high * (1 + LOG_SLACK)) {
        ticks.push({ value, text: isLabelled ? logTickText(value) : "" });
      }
    }
  }
  return ticks;
}

/** @param {ContinuousScale} scale */
export function scaleTicks({ limits, logarithmic }) {
  return logarithmic ? logTicks(limits) : linearTicks(limits, 7);
}
