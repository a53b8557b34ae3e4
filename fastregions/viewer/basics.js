// The page's data, and small helpers. Text reaches the page only through textContent.

const byId = (id) => document.getElementById(id);
const DATA = JSON.parse(byId("data").textContent);
const ARRAY_TYPES = { "u1": Uint8Array, "<u4": Uint32Array, "<f4": Float32Array, "<f8": Float64Array };

async function unpack(value) {
  if (value === null || typeof value !== "object") return value;
  if (Array.isArray(value)) return Promise.all(value.map(unpack));
  if (value.type in ARRAY_TYPES) {
    const bytes = Uint8Array.from(atob(value.data), (letter) => letter.charCodeAt(0));
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    return new ARRAY_TYPES[value.type](await new Response(stream).arrayBuffer());
  }
  const values = await Promise.all(Object.values(value).map(unpack));
  return Object.fromEntries(Object.keys(value).map((key, index) => [key, values[index]]));
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const entry = (values, index) => values[values.length > 1 ? index : 0];
const between = ([low, high], share) => low + share * (high - low);
const shareOf = ([low, high], value) => (value - low) / (high - low);
const upTo = (length) => [...Array(length).keys()];
const same = (first, second) => JSON.stringify(first) === JSON.stringify(second);
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

const format = (value, digits = 6) => String(Number(value.toPrecision(digits)));
const vector = (values, digits) => `[${Array.from(values, (value) => format(value, digits)).join(", ")}]`;

function element(tag, textContent, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent }, properties);
}

// An SVG element. A child that is a string becomes text.
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const FONT = { "font-family": "system-ui, sans-serif", "font-size": 12, fill: "#1c2128" };
const LINE_HEIGHT = 16;
const ruler = Object.assign(document.createElement("canvas").getContext("2d"), { font: "12px system-ui, sans-serif" });
const widthOf = (words) => ruler.measureText(words).width;
const widest = (texts) => Math.max(0, ...texts.map(widthOf));

// `y` is the middle of the letters.
function label(words, x, y, anchor, attributes = {}) {
  return shape("text", { x, y: y + 4, "text-anchor": anchor, ...attributes }, words);
}

function upright(words, x, y, attributes = {}) {
  return label(words, x, y, "middle", { transform: `rotate(-90 ${x} ${y})`, ...attributes });
}

const line = (d, stroke, width = 1, attributes = {}) => (
  shape("path", { d, stroke, "stroke-width": width, fill: "none", "stroke-linejoin": "round", ...attributes }));

// Lines that fit `width`, broken after spaces and slashes, but not around "=".
function wrap(words, width) {
  const lines = [""];
  for (const word of words.match(/(?: = |[^ /]){1,24}[ /]?|[ /]/g) ?? []) {
    if (lines.at(-1) && widthOf(lines.at(-1) + word.trimEnd()) > width) lines.push("");
    lines[lines.length - 1] += word;
  }
  return lines.filter(Boolean);
}
