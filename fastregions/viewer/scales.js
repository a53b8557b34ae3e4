// Colour scales, and the ticks of scales and axes.
// A scale turns a value into a `place`: from 0 to 1 along its palette, or a category's number, or NaN for grey.

const NO_VALUE = [232, 232, 232];
const FIT_SIDE = 32;

function colorAt({ palette, names }, place) {
  return palette[names ? place : clamp(Math.floor(place * palette.length), 0, palette.length - 1)] ?? NO_VALUE;
}

// The least and greatest value of a pane's mode in its view, or null if they are much the same.
function limitsInView(pane) {
  const { run, map, mode } = pane, { field, perRegion } = valuesOf(run, map, mode), view = partInView(pane);
  if (!view) return null;
  const side = field ? FIT_SIDE : 16 * FIT_SIDE, labels = labelImage(map, view, side, side);
  const read = atPixels(field ?? ((u, v, region) => perRegion[region]), labels, view, side, side);
  let [low, high] = [Infinity, -Infinity];
  for (let i = 0; i < labels.length; i++) {
    const value = read(Math.floor(i / side), i % side);
    if (value > (mode.log ? 0 : -Infinity)) [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return high - low > 1e-9 * Math.abs(high) ? [low, high] : null;
}

// A scale for each pane, or null for patterns. Panes whose colours mean the same get the very same one.
function makeScales(panes, fitted) {
  const [first, second] = panes.map(({ mode }) => mode);
  const isShared = second && first.kind !== "basin" && first.palette === second.palette && same(first.names, second.names)
    && first.label === second.label;
  const scaleOf = (sharing) => {
    const [{ mode, map }] = sharing, palette = DATA.palettes[mode.palette];
    if (mode.kind === "basin") return { names: map.loop?.names ?? [], palette: map.loop?.palette ?? [], place: (value) => value };
    if (mode.names) return { names: mode.names, palette, place: (value) => value };
    if (!mode.limits) return null;
    const ends = sharing.flatMap((pane) => (fitted && limitsInView(pane)) || pane.mode.limits);
    const limits = [Math.min(...ends), Math.max(...ends)], warp = mode.log ? (value) => (value > 0 ? Math.log(value) : NaN) : Number;
    const warped = limits.map(warp);
    return { ...mode, limits, palette, place: (value) => shareOf(warped, warp(value)) };
  };
  return isShared ? Array(2).fill(scaleOf(panes)) : panes.map((pane) => scaleOf([pane]));
}

// At most about `count` round values, each with as many digits as tell it from its neighbours.
function ticks([low, high], count, leastStep = 0) {
  const rough = Math.max((high - low) / count, leastStep), decade = 10 ** Math.floor(Math.log10(rough));
  const step = decade * [1, 2, 5, 10].find((factor) => factor * decade >= rough * (1 - 1e-9));
  const first = Math.ceil(low / step - 1e-9), last = Math.floor(high / step + 1e-9);
  const size = Math.max(Math.abs(low), Math.abs(high)), lastDigit = Math.floor(Math.log10(step) + 1e-9);
  const write = size >= 1e-3 && size < 1e7 ? (value) => value.toFixed(Math.max(0, -lastDigit))
    : (value) => (value ? value.toExponential(clamp(Math.floor(Math.log10(size)) - lastDigit, 0, 16)) : "0");
  return upTo(Math.max(0, last - first + 1)).map((i) => (first + i) * step).map((value) => ({ value, words: write(value) }));
}

// As many as fit side by side along `length` pixels.
function ticksAcross(range, length, leastStep = 0) {
  for (let count = 8; ; count--) {
    const found = ticks(range, count, leastStep), gap = found.length > 1 ? shareOf(range, found[1].value) - shareOf(range, found[0].value) : 1;
    if (count === 1 || gap * length >= widest(found.map(({ words }) => words)) + 14) return found;
  }
}

// Powers of ten have words, and 2s and 5s too if those are few. The ticks between them show the logarithm.
function logTicks([low, high]) {
  const firstPower = Math.floor(Math.log10(low)), nPowers = Math.ceil(Math.log10(high)) - firstPower + 1;
  if (high / low < 4) return ticks([low, high], 5);
  const named = high / low < 300 ? [1, 2, 5] : [1], every = Math.ceil(nPowers / 10);
  return upTo(nPowers).flatMap((i) => upTo(every > 1 ? 1 : 9).map((j) => {
    const value = Number(`${j + 1}e${firstPower + i}`), isPlain = value >= 1e-3 && value < 1e5;
    return { value, words: named.includes(j + 1) && i % every === 0 ? (isPlain ? String(value) : value.toExponential()) : "" };
  })).filter(({ value }) => value >= low * (1 - 1e-6) && value <= high * (1 + 1e-6));
}

const scaleTicks = (scale) => (scale.log ? logTicks(scale.limits) : ticks(scale.limits, 7));
