// Turning a pane's map into an image, without freezing the page while a slow colouring is computed.

/** @import { Box } from "../support/geometry.js" */
/** @import { PixelValues, Raster } from "./label_images.js" */
/** @import { ColoredPane, Scale } from "./scales.js" */
import { coloringOf } from "../maps/color_fields.js";
import { viewOfWindow, visiblePart } from "../state/zoom.js";
import { sleep } from "../support/dom.js";
import { shareOf, valueAt } from "../support/geometry.js";
import { atPixels, labelImage } from "./label_images.js";
import { refine } from "./refinement.js";
import { colorAt } from "./scales.js";

/** @typedef {Raster & Box} Patch A raster, and where it lies on a canvas. */
/** @typedef {{ progress: number, image?: ImageData }} PaintingStep */
/** @typedef {{ isBoundary: Uint8Array, brightness: number }} Boundaries */

// Boundaries fade as they multiply, so that they never drown the colours.
const MOST_DARKENING_OF_A_LINE = 0.55;
const MOST_DARKENING_OF_THE_IMAGE = 0.06;

const MILLISECONDS_BETWEEN_BREAKS = 30;

/**
 * Returns the whole pixels that a pane's window covers on a canvas, or null if it is out of view.
 * @param {ColoredPane} pane
 * @param {Box} box The size of the canvas, in CSS pixels.
 * @param {number} pixelRatio The canvas's own pixels for each of those.
 * @returns {Patch | null}
 */
export function coveredPatch(pane, box, pixelRatio) {
  const part = visiblePart(pane);
  if (!part) return null;
  const view = viewOfWindow(pane);
  /** @type {[number, number]} */
  const topToBottom = [view.y[1], view.y[0]];
  const canvasWidth = Math.round(box.width * pixelRatio);
  const canvasHeight = Math.round(box.height * pixelRatio);
  const [left, right] = part.x.map((u) => Math.round(shareOf(view.x, u) * canvasWidth));
  const [bottom, top] = part.y.map((v) => Math.round(shareOf(topToBottom, v) * canvasHeight));
  if (left >= right || top >= bottom) return null;
  return {
    left,
    top,
    width: right - left,
    height: bottom - top,
    view: {
      x: [valueAt(view.x, left / canvasWidth), valueAt(view.x, right / canvasWidth)],
      y: [valueAt(topToBottom, bottom / canvasHeight), valueAt(topToBottom, top / canvasHeight)],
    },
  };
}

/**
 * Marks each pixel whose region differs from that of the pixel to its left, or the pixel above it.
 * @param {Int32Array} labels
 * @param {number} width
 * @returns {Boundaries}
 */
function findBoundaries(labels, width) {
  const isBoundary = new Uint8Array(labels.length);
  let count = 0;
  for (let pixel = 0; pixel < labels.length; pixel++) {
    const differsFromLeft = pixel % width > 0 && labels[pixel] !== labels[pixel - 1];
    const differsFromAbove = pixel >= width && labels[pixel] !== labels[pixel - width];
    if (differsFromLeft || differsFromAbove) {
      isBoundary[pixel] = 1;
      count++;
    }
  }
  const darkening = Math.min(MOST_DARKENING_OF_A_LINE, (MOST_DARKENING_OF_THE_IMAGE * labels.length) / count);
  return { isBoundary, brightness: 1 - darkening };
}

/** An image that darkens its boundaries as it is filled. */
class MapImage {
  /**
   * @param {Raster} raster
   * @param {Boundaries | null} boundaries
   */
  constructor({ width, height }, boundaries) {
    this.image = new ImageData(width, height);
    this.rgba = this.image.data;
    this.boundaries = boundaries;
  }

  /**
   * @param {number} pixel
   * @param {number} red
   * @param {number} green
   * @param {number} blue
   */
  setPixel(pixel, red, green, blue) {
    const { rgba, boundaries } = this;
    const brightness = boundaries?.isBoundary[pixel] ? boundaries.brightness : 1;
    rgba[4 * pixel] = red * brightness;
    rgba[4 * pixel + 1] = green * brightness;
    rgba[4 * pixel + 2] = blue * brightness;
    rgba[4 * pixel + 3] = 255;
  }

  /**
   * @param {Uint8Array} rgb Each region's colour.
   * @param {Int32Array} labels
   */
  fillByRegion(rgb, labels) {
    for (let pixel = 0; pixel < labels.length; pixel++) {
      const at = 3 * labels[pixel];
      this.setPixel(pixel, rgb[at], rgb[at + 1], rgb[at + 2]);
    }
    return this.image;
  }

  /**
   * @param {Scale} scale
   * @param {PixelValues} positionAt Each pixel's position on the scale.
   */
  fillByScale(scale, positionAt) {
    const { width, height } = this.image;
    for (let row = 0; row < height; row++) {
      for (let column = 0; column < width; column++) {
        const color = colorAt(scale, positionAt(row, column));
        this.setPixel(row * width + column, color[0], color[1], color[2]);
      }
    }
    return this.image;
  }
}

/**
 * Yields the progress, and now and then a better image. The first step always has an image.
 * @param {ColoredPane} pane
 * @param {Raster} raster
 * @param {Int32Array} labels
 * @param {boolean} showsBoundaries
 * @returns {Generator<PaintingStep>}
 */
function* paintingSteps({ run, map, mode, scale }, raster, labels, showsBoundaries) {
  const { width, height } = raster;
  const picture = new MapImage(raster, showsBoundaries ? findBoundaries(labels, width) : null);
  const coloring = coloringOf(run, map, mode);
  if ("rgb" in coloring) {
    yield { progress: 1, image: picture.fillByRegion(coloring.rgb, labels) };
    return;
  }
  if (!scale) throw new Error(`The colour mode "${mode.kind}" has values, but no scale.`);
  if ("perRegion" in coloring) {
    const positions = coloring.perRegion.map(scale.position);
    const image = picture.fillByScale(scale, (row, column) => positions[labels[row * width + column]]);
    yield { progress: 1, image };
    return;
  }
  const { field, isSlow } = coloring;
  const positionAt = atPixels((u, v, region) => scale.position(field(u, v, region)), raster, labels);
  if (!isSlow) {
    yield { progress: 1, image: picture.fillByScale(scale, positionAt) };
    return;
  }
  for (const { progress, values } of refine(positionAt, width, height, scale.kind === "categories")) {
    yield { progress, image: values && picture.fillByScale(scale, values) };
  }
}

/**
 * Passes each step to `show`, with short breaks in which the browser can draw and handle input.
 * @param {Generator<PaintingStep>} steps
 * @param {(step: PaintingStep) => void} show
 * @param {AbortSignal} [signal]
 */
async function runWithBreaks(steps, show, signal) {
  let lastBreak = performance.now();
  for (const step of steps) {
    show(step);
    const isBreakDue = step.image || performance.now() - lastBreak > MILLISECONDS_BETWEEN_BREAKS;
    if (step.progress < 1 && isBreakDue) {
      await sleep(0);
      if (signal?.aborted) return;
      lastBreak = performance.now();
    }
  }
}

/**
 * Starts to paint a pane. `show` gets a first image before this returns, and `finished` waits for the last.
 * @param {ColoredPane} pane
 * @param {Raster} raster
 * @param {boolean} showsBoundaries
 * @param {(step: PaintingStep) => void} show
 * @param {AbortSignal} [signal] Aborting it stops the painting.
 */
export function paintMap(pane, raster, showsBoundaries, show, signal) {
  const labels = labelImage(pane.map, raster);
  const finished = runWithBreaks(paintingSteps(pane, raster, labels, showsBoundaries), show, signal);
  return { labels, finished };
}
