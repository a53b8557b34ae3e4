// Turn a map into pixels. A view is [u0, v0, u1, v1]; pixel rows run downwards.

// Polygons are scan-converted anew for each view, so they stay sharp at any zoom.
function fillPolygons(map, [u0, v0, u1, v1], width, height) {
  const labels = new Int32Array(width * height).fill(-1), { vertices, offsets } = map;
  const left = new Float64Array(height), right = new Float64Array(height), unit = 2 ** 32 - 1;
  const px = (i) => (vertices[2 * i] / unit - u0) / (u1 - u0) * width - 0.5;
  const py = (i) => (v1 - vertices[2 * i + 1] / unit) / (v1 - v0) * height - 0.5;
  for (let region = 0; region + 1 < offsets.length; region++) {
    let first = height, last = 0;
    for (let i = offsets[region], j = offsets[region + 1] - 1; i < offsets[region + 1]; j = i++) {
      const falling = py(i) > py(j), top = falling ? j : i, bottom = falling ? i : j;
      const x = px(top), y = py(top), slope = (px(bottom) - x) / (py(bottom) - y), side = falling ? left : right;
      const start = Math.max(Math.ceil(y), 0), stop = Math.min(Math.ceil(py(bottom)), height);
      for (let row = start; row < stop; row++) side[row] = clamp(Math.ceil(x + slope * (row - y)), 0, width);
      if (start < stop) { first = Math.min(first, start); last = Math.max(last, stop); }
    }
    for (let row = first; row < last; row++) labels.fill(region, row * width + left[row], row * width + right[row]);
  }
  for (let i = 0; i < labels.length; i++) if (labels[i] < 0) labels[i] = i ? labels[i - 1] : 0;
  return labels;
}

function resampleGrid({ grid }, [u0, v0, u1, v1], width, height) {
  const stored = new Int32Array(grid.width * grid.height), labels = new Int32Array(width * height);
  let at = 0;
  grid.labels.forEach((label, run) => stored.fill(label, at, at += grid.lengths[run]));
  for (let row = 0; row < height; row++) {
    const i = bin(v1 - (row + 0.5) / height * (v1 - v0), grid.height);
    for (let column = 0; column < width; column++) {
      labels[row * width + column] = stored[i * grid.width + bin(u0 + (column + 0.5) / width * (u1 - u0), grid.width)];
    }
  }
  return labels;
}

const labelImage = (map, view, width, height) => (map.grid ? resampleGrid : fillPolygons)(map, view, width, height);

// A function of a pixel's row and column, from a field.
function atPixels(field, labels, [u0, v0, u1, v1], width, height) {
  return (row, column) => field(
    u0 + (column + 0.5) / width * (u1 - u0), v1 - (row + 0.5) / height * (v1 - v0), labels[row * width + column]);
}

// How bright each pixel is. Lines fade as they multiply, so that they never drown the colours.
function boundaryShades(labels, width) {
  const isEdge = (i) => (i % width && labels[i] !== labels[i - 1]) || (i >= width && labels[i] !== labels[i - width]);
  const edges = new Uint8Array(labels.length);
  let count = 0;
  for (let i = 0; i < labels.length; i++) count += edges[i] = isEdge(i) ? 1 : 0;
  return { edges, shade: 1 - Math.min(0.55, 0.06 * labels.length / count) };
}

const COARSEST = 32, ALWAYS_EVALUATED = 4;  // pixels between the samples of a slow field
const SMOOTH_SPAN = 4 / 256;  // of the scale: a cell whose corners differ by less is interpolated

// A slow field's places on the scale, from coarse to fine. Each level halves the cells. Below ALWAYS_EVALUATED, only
// cells where the colour changes quickly run the network. It yields its progress, and after each level the values.
function* refine(placeAt, width, height, isDiscrete) {
  const stride = Math.ceil(width / COARSEST) * COARSEST + 1, rows = Math.ceil(height / COARSEST) * COARSEST + 1;
  const places = new Float32Array(stride * rows), known = new Uint8Array(places.length);
  const sample = (row, column) => {
    if (known[row * stride + column]) return;
    known[row * stride + column] = 1;
    places[row * stride + column] = placeAt(Math.min(row, height - 1), Math.min(column, width - 1));
  };
  const corners = (at, side) => [places[at], places[at + side], places[at + side * stride], places[at + side * stride + side]];
  const fill = (at, side) => {
    const [a, b, c, d] = corners(at, side), isBlended = !isDiscrete && !Number.isNaN(a + b + c + d);
    for (let i = 0; i < side; i++) {
      for (let j = 0, pixel = at + i * stride; j < side; j++, pixel++) {
        if (known[pixel]) continue;
        const down = i / side, across = j / side;
        places[pixel] = isBlended ? (a + (b - a) * across) * (1 - down) + (c + (d - c) * across) * down
          : down <= 0.5 ? (across <= 0.5 ? a : b) : (across <= 0.5 ? c : d);
      }
    }
  };
  const isSmooth = (at, side) => {
    const values = corners(at, side);
    return values.every(Number.isNaN) || Math.max(...values) - Math.min(...values) <= (isDiscrete ? 0 : SMOOTH_SPAN);
  };
  const values = (row, column) => places[row * stride + column];
  const progressAt = { 32: [0, 0.01], 16: [0.01, 0.03], 8: [0.03, 0.12], 4: [0.12, 0.5], 2: [0.5, 0.7], 1: [0.7, 1] };
  for (let side = COARSEST; side >= 1; side /= 2) {
    const parent = Math.min(2 * side, COARSEST);
    for (let row = 0; row + 1 < rows; row += parent) {
      for (let column = 0; column + 1 < stride; column += parent) {
        if (side < ALWAYS_EVALUATED && isSmooth(row * stride + column, parent)) continue;
        for (let i = 0; i <= parent; i += side) for (let j = 0; j <= parent; j += side) sample(row + i, column + j);
      }
      if (side < COARSEST) yield { done: between(progressAt[side], row / rows) };
    }
    for (let row = 0; side > 1 && row + 1 < rows; row += side) {
      for (let column = 0; column + 1 < stride; column += side) fill(row * stride + column, side);
    }
    yield { done: progressAt[side][1], values };
  }
}

// Yields the share that is done, and now and then an `image`. The first has one, with the `labels`.
function* paintMap({ run, map, mode, scale }, view, width, height, boundaries) {
  const labels = labelImage(map, view, width, height), { rgb, perRegion, field, slow } = valuesOf(run, map, mode);
  const image = new ImageData(width, height), { data } = image;
  const { edges, shade } = boundaries ? boundaryShades(labels, width) : {};
  const put = (i, red, green, blue) => {
    const factor = edges?.[i] ? shade : 1;
    data[4 * i] = red * factor; data[4 * i + 1] = green * factor; data[4 * i + 2] = blue * factor; data[4 * i + 3] = 255;
  };
  const putAll = (placeAt) => {
    for (let row = 0; row < height; row++) {
      for (let column = 0; column < width; column++) {
        const color = colorAt(scale, placeAt(row, column));
        put(row * width + column, color[0], color[1], color[2]);
      }
    }
  };
  const placeAt = field && atPixels((u, v, region) => scale.place(field(u, v, region)), labels, view, width, height);
  if (rgb) labels.forEach((region, i) => put(i, rgb[3 * region], rgb[3 * region + 1], rgb[3 * region + 2]));
  else if (perRegion) {
    const places = perRegion.map(scale.place);
    putAll((row, column) => places[labels[row * width + column]]);
  } else if (!slow) putAll(placeAt);
  if (!slow) return yield { done: 1, image, labels };
  for (const { done, values } of refine(placeAt, width, height, Boolean(scale.names))) {
    if (values) putAll(values);
    yield values ? { done, image, labels } : { done };
  }
}

// Run a painting in slices of time, so that the page stays alive. It stops early if `show` returns false.
async function keepPainting(painting, show) {
  let restedAt = performance.now();
  for (const step of painting) {
    if (show(step) === false) return;
    if (step.done < 1 && (step.image || performance.now() - restedAt > 30)) {
      await pause(0);
      restedAt = performance.now();
    }
  }
}
