// The progress bar that shows while colours are being computed.

import { byId } from "../support/dom.js";

/** @type {Map<HTMLCanvasElement, number>} */
const unfinished = new Map();

/**
 * Records how much of a canvas is painted. The bar follows the canvas that is furthest behind.
 * @param {HTMLCanvasElement} canvas
 * @param {number} progress From 0 to 1.
 */
export function reportProgress(canvas, progress) {
  if (progress < 1) unfinished.set(canvas, progress);
  else unfinished.delete(canvas);
  byId("working", HTMLElement).hidden = unfinished.size === 0;
  byId("progress", HTMLProgressElement).value = Math.min(1, ...unfinished.values());
}
