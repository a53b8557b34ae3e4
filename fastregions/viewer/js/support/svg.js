// Creating SVG elements, and measuring and wrapping their text.

/** @import { Point } from "./geometry.js" */
import { contextOf, htmlElement } from "./dom.js";

/** @typedef {Record<string, string | number>} Attributes */

export const FONT = { "font-family": "system-ui, sans-serif", "font-size": 12, fill: "#1c2128" };
export const LINE_HEIGHT = 16;

// A line may break after a space or a slash, but not around " = ". A longer word breaks after 24 letters.
const UNBREAKABLE_PIECE = /(?: = |[^ /]){1,24}[ /]?|[ /]/g;

const ruler = contextOf(htmlElement("canvas"));
ruler.font = `${FONT["font-size"]}px ${FONT["font-family"]}`;

/**
 * @param {Element} element
 * @param {Attributes} attributes
 */
export function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {...(Node | string)} children A string becomes text, never markup.
 */
export function svgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  setAttributes(element, attributes);
  element.append(...children);
  return element;
}

/**
 * @param {string} path In SVG's path syntax: M moves the pen, L draws to a point, H and V draw across and
 *   down, and Z closes the shape. Small letters are relative to the pen.
 * @param {string} color
 * @param {Attributes} attributes
 */
export function svgLine(path, color, width = 1, attributes = {}) {
  const style = { stroke: color, "stroke-width": width, fill: "none", "stroke-linejoin": "round" };
  return svgElement("path", { d: path, ...style, ...attributes });
}

/**
 * @param {string} text
 * @param {Point} position Its y is the middle of the letters.
 * @param {"start" | "middle" | "end"} anchor Which part of the text lies at the position's x.
 * @param {Attributes} attributes
 */
export function svgText(text, [x, y], anchor, attributes = {}) {
  return svgElement("text", { x, y: y + 4, "text-anchor": anchor, ...attributes }, text);
}

/**
 * Text that reads upwards, centred on a position.
 * @param {string} text
 * @param {Point} position
 * @param {Attributes} attributes
 */
export function svgUprightText(text, [x, y], attributes) {
  return svgText(text, [x, y], "middle", { transform: `rotate(-90 ${x} ${y})`, ...attributes });
}

/**
 * @param {Point} position
 * @param {Node} child
 * @param {Attributes} attributes
 */
export function movedTo([x, y], child, attributes = {}) {
  return svgElement("g", { transform: `translate(${x} ${y})`, ...attributes }, child);
}

/** @param {string} text */
export function textWidth(text) {
  return ruler.measureText(text).width;
}

/**
 * Breaks text into lines that are at most `width` pixels wide.
 * @param {string} text
 * @param {number} width
 */
export function wrapText(text, width) {
  const lines = [];
  let line = "";
  for (const piece of text.match(UNBREAKABLE_PIECE) ?? []) {
    if (line && textWidth(line + piece.trimEnd()) > width) {
      lines.push(line);
      line = "";
    }
    line += piece;
  }
  if (line) lines.push(line);
  return lines;
}
