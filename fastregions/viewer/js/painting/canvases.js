// The two canvases on which the panes' maps are painted.

/** @import { Box } from "../support/geometry.js" */
/** @import { PaintingStep, Patch } from "./map_painter.js" */
/** @import { ColoredPane } from "./scales.js" */
import { pageData } from "../data/source.js";
import { PANE_SUFFIXES, state } from "../state/view_state.js";
import { byId, contextOf } from "../support/dom.js";
import { coveredPatch, paintMap } from "./map_painter.js";
import { reportProgress } from "./progress_bar.js";

/** @typedef {Patch & { labels: Int32Array }} LabelledPatch */

class MapCanvas {
  /** @param {HTMLCanvasElement} element */
  constructor(element) {
    this.element = element;
    /** Describes the current picture, so that the same one isn't painted again. */
    this.subject = "";
    this.cancellation = new AbortController();
    /** Resolves when the current picture is complete. */
    this.finished = Promise.resolve();
    /** @type {LabelledPatch | null} The region at each of its pixels. */
    this.patch = null;
  }

  /** Stops any painting, and forgets the picture. */
  cancel() {
    this.cancellation.abort();
    this.cancellation = new AbortController();
    this.subject = "";
    this.finished = Promise.resolve();
    this.patch = null;
    reportProgress(this.element, 1);
  }

  hide() {
    this.element.hidden = true;
    if (this.subject) this.cancel();
  }

  /**
   * Shows a pane in a box. A first image is there when this returns, and a slow colouring then improves.
   * @param {ColoredPane} pane
   * @param {Box} box
   */
  show(pane, box) {
    const { element } = this;
    element.hidden = false;
    element.style.left = `${box.left}px`;
    element.style.top = `${box.top}px`;
    element.style.width = `${box.width}px`;
    element.style.height = `${box.height}px`;

    const patch = coveredPatch(pane, box, devicePixelRatio);
    const subject = JSON.stringify({
      run: pageData.runs.indexOf(pane.run),
      epoch: pane.epochIndex,
      mode: [pane.mode.kind, pane.mode.component],
      limits: pane.scale?.kind === "continuous" ? pane.scale.limits : null,
      size: [box.width, box.height],
      boundaries: state.switches.boundaries,
      patch,
    });
    if (subject === this.subject) return;

    this.cancel();
    this.subject = subject;
    // Setting the size also clears the canvas.
    element.width = Math.round(box.width * devicePixelRatio);
    element.height = Math.round(box.height * devicePixelRatio);
    if (!patch) return;

    /** @param {PaintingStep} step */
    const showStep = ({ progress, image }) => {
      if (image) contextOf(element).putImageData(image, patch.left, patch.top);
      reportProgress(element, progress);
    };
    const painting = paintMap(pane, patch, state.switches.boundaries, showStep, this.cancellation.signal);
    this.patch = { ...patch, labels: painting.labels };
    this.finished = painting.finished;
  }
}

export const canvases = PANE_SUFFIXES.map((suffix) => new MapCanvas(byId(`map${suffix}`, HTMLCanvasElement)));
