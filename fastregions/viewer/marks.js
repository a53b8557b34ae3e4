// What is drawn over a map: trajectories, equilibria and the selection. Each marker also serves the key.

const STAR = upTo(10).map((i) => [Math.sin(i * Math.PI / 5), -Math.cos(i * Math.PI / 5)].map((side) => side * (i % 2 ? 5.4 : 13)));
const OUTLINES = {
  circle: "M-5 0a5 5 0 0 0 10 0a5 5 0 0 0 -10 0Z",
  square: "M-3.5 -3.5h7v7h-7Z",
  star: `M${STAR.join("L")}Z`,
  diamond: "M0 -6L6 0L0 6L-6 0Z",
  ring: "M-8 0a8 8 0 0 0 16 0a8 8 0 0 0 -16 0Z",
  swatch: "M-7 -6h14v12h-14Z",
};
const SELECTED = "#ff00d4";
const marker = (outline, fill, stroke = "white", width = 1) => shape("path", { d: OUTLINES[outline], fill, stroke, "stroke-width": width });
const haloed = (d, color, width, attributes) => shape("g", {}, line(d, "#ffffffc0", width + 2, attributes), line(d, color, width, attributes));
const MARKERS = {
  start: () => marker("circle", "#1746d1"),
  goal: () => marker("star", "#e0161b"),
  end: () => marker("square", "black"),
  "stable equilibrium": () => marker("diamond", "black"),
  "unstable equilibrium": () => marker("diamond", "white", "black", 1.5),
  "undecided equilibrium": () => marker("diamond", "#9a9a9a", "black", 1.5),
  pin: () => haloed("M-9 0h6M3 0h6M0 -9v6M0 3v6", "black", 1.5),
  step: () => haloed(OUTLINES.ring, "black", 2),
};
const movedTo = ([x, y], child, attributes = {}) => shape("g", { transform: `translate(${x} ${y})`, ...attributes }, child);

// From a point of a pane's window to pixels from its box's top left corner.
function placer(pane) {
  const [u0, v0, u1, v1] = viewOfWindow(pane), { width, height } = pane.box;
  return ([u, v]) => [(u - u0) / (u1 - u0) * width, (v1 - v) / (v1 - v0) * height];
}

const equilibriaOf = (map) => (isOn("equilibria") && map.loop?.equilibria) || [];

// A pane's markers, each with its name in MARKERS and its point in the window.
function markersOf({ run, map }) {
  const lines = isOn("trajectory") ? map.episodes.map((episode) => pointsOf(run, episode)) : [];
  const stability = ({ stable }) => (stable === null ? "undecided" : stable ? "stable" : "unstable");
  return [
    ...lines.map((points) => ({ name: "start", point: points[0] })),
    ...(lines.length && run.goal ? [{ name: "goal", point: run.goal }] : []),
    ...lines.map((points) => ({ name: "end", point: points.at(-1) })),
    ...equilibriaOf(map).map((each, number) => ({ name: `${stability(each)} equilibrium`, point: each.point, number })),
  ];
}

// A path's data, cut to a little more than the box: browsers misdraw lines that reach millions of pixels away.
function clippedPath(points, { width, height }) {
  const parts = [];
  let from = points[0], pen = null;
  for (let next = 1; next < points.length; next++) {
    const to = points[next];
    if (next < points.length - 1 && Math.hypot(to[0] - from[0], to[1] - from[1]) < 0.5) continue;
    let [enters, leaves] = [0, 1];
    [width, height].forEach((side, axis) => {
      const [first, second] = [-9, side + 9].map((edge) => (edge - from[axis]) / (to[axis] - from[axis]));
      [enters, leaves] = [Math.max(enters, Math.min(first, second)), Math.min(leaves, Math.max(first, second))];
    });
    if (enters <= leaves) {
      const [start, end] = [enters, leaves].map((share) => [0, 1].map((axis) => between([from[axis], to[axis]], share).toFixed(1)).join(" "));
      parts.push(start === pen ? `L${end}` : `M${start}L${end}`);
      pen = end;
    }
    from = to;
  }
  return parts.join("");
}

// A region's pixels as runs, and the edges around them. So it works alike for polygons and for grids.
function regionShape({ labels, left, top, width, height }, region, isLit) {
  const runs = [], edges = [], isIn = (row, column) => row >= 0 && row < height && labels[row * width + column] === region;
  for (let at = labels.indexOf(region); at >= 0; at = labels.indexOf(region, at)) {
    const row = Math.floor(at / width), start = at % width;
    let stop = start;
    while (stop < width && isIn(row, stop)) stop++;
    runs.push(`M${start} ${row}H${stop}v1H${start}Z`);
    edges.push(`M${start} ${row}v1M${stop} ${row}v1`);
    for (let column = start; column < stop; column++) {
      for (const side of [0, 1]) if (!isIn(row + 2 * side - 1, column)) edges.push(`M${column} ${row + side}h1`);
    }
    at += stop - start;
  }
  return shape("g", { class: "lit", "data-region": region, transform: `scale(${1 / devicePixelRatio}) translate(${left} ${top})` },
    shape("path", { d: runs.join(""), fill: "white", "fill-opacity": isLit ? 0.55 : 0 }),
    haloed(edges.join(""), SELECTED, 2 * devicePixelRatio, { "stroke-linecap": "round" }));
}

function drawMarks(pane) {
  const { run, map, box } = pane, place = placer(pane), picked = showsSelection(pane) ? pick(pane, shown.selection) : null;
  const isNear = ([x, y]) => Math.abs(x - box.width / 2) < box.width && Math.abs(y - box.height / 2) < box.height;
  const paths = (isOn("trajectory") ? map.episodes : []).map((episode) => clippedPath(pointsOf(run, episode).map(place), box));
  const extents = equilibriaOf(map).flatMap(({ extent }) => extent).map((corners) => clippedPath([...corners, corners[0]].map(place), box));
  const markers = [...markersOf(pane), ...(picked ? [{ name: shown.selection.point ? "pin" : "step", point: picked.point }] : [])];
  const marks = shape("svg", { class: "marks", x: box.left, y: box.top, width: box.width, height: box.height });
  const isLit = !pane.scale && !shown.selection?.point;  // colours on a scale must stay true
  if (picked?.region >= 0 && pane.pixels) marks.append(regionShape(pane.pixels, picked.region, isLit));
  if (paths.length) marks.append(haloed(paths.join(""), "black", 2, { class: "trajectory" }));
  if (extents.length) marks.append(line(extents.join(""), "#555555", 3));
  for (const { name, point, number } of markers.filter(({ point }) => isNear(place(point)))) {
    const [x, y] = place(point);
    marks.append(movedTo([x, y], MARKERS[name](), { "data-marker": name }));
    if (number === undefined) continue;
    const isAtEdge = x > box.width - 30, halo = { stroke: "white", "stroke-width": 3, "paint-order": "stroke", "font-weight": "bold" };
    marks.append(label(String(number), x + (isAtEdge ? -9 : 9), Math.max(y - 10, Math.min(y, 8)), isAtEdge ? "end" : "start", halo));
  }
  return marks;
}

// The key's entries, as [words, a function that draws the sample].
function keyEntries(panes) {
  const entries = new Map(), swatch = (color) => () => marker("swatch", `rgb(${color})`, "#777777", 0.5);
  panes.forEach(({ scale }, number) => {
    if (number && scale === panes[0].scale) return;
    const whose = panes.length > 1 && panes[0].scale !== panes[1].scale ? `${PANE_LETTERS[number]}: ` : "";
    scale?.names?.forEach((name, i) => entries.set(whose + name + (scale.names.indexOf(name) < i ? ` (${i})` : ""), swatch(scale.palette[i])));
    if (scale?.nothing) entries.set(scale.nothing, swatch(NO_VALUE));
  });
  for (const pane of panes) {
    if (isOn("trajectory") && pane.map.episodes.length) entries.set(pane.map.pathName, () => line("M-8 0h16", "black", 2));
    for (const { name } of markersOf(pane)) entries.set(name, MARKERS[name]);
  }
  const { selection } = shown, [{ map }] = panes;
  if (selection) entries.set(selection.point ? `pinned ${map.cell}` : `this step's ${map.cell}`, () => marker("swatch", "none", SELECTED, 2));
  return [...entries];
}
