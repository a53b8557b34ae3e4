// Points, intervals and rectangles.
//
// A "share" says how far along an interval a value lies: 0 at its low end, and 1 at its high end.
// A position in a window is a pair of shares, called (u, v), with v running upwards.

import { clamp } from "./numbers.js";

/** @typedef {[x: number, y: number]} Point */
/** @typedef {[low: number, high: number]} Interval */
/** @typedef {{ x: Interval, y: Interval }} Rectangle */
/** @typedef {{ left: number, top: number, width: number, height: number }} Box A rectangle of pixels. */

/** @type {Rectangle} */
export const UNIT_SQUARE = { x: [0, 1], y: [0, 1] };

/** @param {Interval} interval */
export function span(interval) {
  return interval[1] - interval[0];
}

/**
 * @param {Interval} interval
 * @param {number} share
 */
export function valueAt(interval, share) {
  return interval[0] + share * span(interval);
}

/**
 * @param {Interval} interval
 * @param {number} value
 */
export function shareOf(interval, value) {
  return (value - interval[0]) / span(interval);
}

/**
 * @param {Rectangle} rectangle
 * @param {Point} shares
 * @returns {Point}
 */
export function valuesAt(rectangle, [u, v]) {
  return [valueAt(rectangle.x, u), valueAt(rectangle.y, v)];
}

/**
 * @param {Rectangle} rectangle
 * @param {Point} values
 * @returns {Point}
 */
export function sharesOf(rectangle, [x, y]) {
  return [shareOf(rectangle.x, x), shareOf(rectangle.y, y)];
}

/**
 * Applies `convert` to two opposite corners of a rectangle, and returns the rectangle between the results.
 * @param {Rectangle} rectangle
 * @param {(corner: Point) => Point} convert
 * @returns {Rectangle}
 */
export function convertCorners({ x, y }, convert) {
  const [left, bottom] = convert([x[0], y[0]]);
  const [right, top] = convert([x[1], y[1]]);
  return { x: [left, right], y: [bottom, top] };
}

/**
 * Returns the least and the greatest of the values.
 * @param {number[]} values
 * @returns {Interval}
 */
export function extentOf(values) {
  let low = Infinity;
  let high = -Infinity;
  for (const value of values) {
    low = Math.min(low, value);
    high = Math.max(high, value);
  }
  return [low, high];
}

/** @param {Point} point */
export function isInUnitSquare([u, v]) {
  return u >= 0 && u <= 1 && v >= 0 && v <= 1;
}

/**
 * @param {Point} first
 * @param {Point} second
 */
export function distance(first, second) {
  return Math.hypot(first[0] - second[0], first[1] - second[1]);
}

/**
 * Returns which of `count` equal bins a share falls in.
 * @param {number} share
 * @param {number} count
 */
export function binOf(share, count) {
  return clamp(Math.floor(share * count), 0, count - 1);
}
