// The picture around the maps: captions, axes, colour bars and the key, as one SVG.

const BAR_WIDTH = 14, AXIS_ROOM = 40, KEY_ROW = 20;
const SIGN_CELLS = "A sign cell is the set of states that give every unit the same sign. The policy isn't affine in it.";
// The most rows that captions and the key have needed, so that the maps hold still from epoch to epoch.
const room = { captions: 0, key: 1 };

const statusOf = ({ stage, count }) => (stage ? `${stage}: ${count}` : count);

function loopEpochs({ epochs, unit }) {
  const numbers = epochs.filter(({ loop }) => loop).map(({ epoch }) => epoch);
  const listed = numbers.length > 12 ? [...numbers.slice(0, 3), "…"] : numbers;
  return `Equilibria and basins are at ${unit} ${listed.join(", ")}. For more, render with --basins N.`;
}

function loopNote({ run, map, mode }) {
  if (mode.kind !== "basin") return "";
  const side = map.loop && Math.sqrt(map.loop.bins.length);
  return map.loop ? `Where each of ${side} × ${side} starts ends up.` : loopEpochs(run);
}

function notesOf(pane) {
  const { run, map, mode } = pane, [u0, , u1] = viewOfWindow(pane);
  return [
    run.where && `${run.where}.`,
    map.projected && isOn("trajectory") && "The trajectory is projected: its states don't lie in this picture.",
    !map.linear && SIGN_CELLS,
    map.grid && map.grid.width * (u1 - u0) < 200 && `The blocks are the pixels of its ${map.grid.width} × ${map.grid.height} grid.`,
    mode.kind === "visits" && !map.shading.visits && "This map has no episodes.",
    loopNote(pane),
  ].filter(Boolean).join(" ");
}

function captionOf(pane, number, width) {
  const name = shown.panes.length > 1 ? `${PANE_LETTERS[number]}: ${DATA.runs.length > 1 ? `${pane.run.short}, ` : ""}` : "";
  return [
    ...wrap(name + statusOf(pane.map), 0.88 * width).map((words) => [words, { class: "caption", "font-weight": "bold" }]),
    ...wrap(notesOf(pane), width).map((words) => [words, { class: "note", fill: "#57606a" }]),
  ];
}

function flowKey(entries, width) {
  let [x, row] = [0, 0];
  return entries.map(([words, sample]) => {
    const length = 40 + widthOf(words);
    if (x && x + length > width) [x, row] = [0, row + 1];
    x += length;
    return { words, sample, x: x - length, row };
  });
}

const barTitle = (scale) => scale.label + (scale.log ? " (log scale)" : "");

// Gives each pane its `box`, and returns what `drawChart` needs besides.
function layOut(panes, width, height) {
  const steps = (length) => 12 * Math.ceil(length / 12);  // so that a zoom seldom moves the map
  const key = flowKey(keyEntries(panes), width - 8), captions = panes.map((pane, i) => captionOf(pane, i, width / panes.length - 16));
  room.captions = Math.max(room.captions, ...captions.map(({ length }) => length));
  room.key = Math.max(room.key, (key.at(-1)?.row ?? 0) + 1);
  const top = 8 + LINE_HEIGHT * room.captions, tall = Math.max(60, Math.floor(height - top - AXIS_ROOM - KEY_ROW * room.key));
  const sides = panes.map((pane, number) => {
    const yTicks = ticks(rangesInView(pane).y, clamp(tall / 50, 2, 8));
    const hasBar = pane.scale?.limits && pane.scale !== panes[number + 1]?.scale;
    const barNames = hasBar ? wrap(barTitle(pane.scale), tall) : [];
    const right = hasBar ? BAR_WIDTH + 22 + steps(widest(scaleTicks(pane.scale).map(({ words }) => words))) + LINE_HEIGHT * barNames.length : 14;
    return { yTicks, barNames, right, left: 30 + steps(widest(yTicks.map(({ words }) => words))) };
  });
  const wide = Math.max(60, Math.floor(sides.reduce((rest, { left, right }) => rest - left - right, width) / panes.length));
  let x = 0;
  panes.forEach((pane, i) => {
    pane.box = { left: x + sides[i].left, top, width: wide, height: tall };
    sides[i].start = x;
    x += sides[i].left + wide + sides[i].right;
  });
  return { width, height: top + tall + AXIS_ROOM + KEY_ROW * room.key, key, captions, sides };
}

function drawAxes(pane, { yTicks, start, right }) {
  const { left, top, width, height } = pane.box, bottom = top + height, ranges = rangesInView(pane), [xName, yName] = pane.run.axisNames;
  const axes = shape("g", { class: "axes" }, line(`M${left - 0.5} ${top - 0.5}h${width + 1}v${height + 1}h${-width - 1}Z`, "#444444"));
  for (const { value, words } of ticksAcross(ranges.x, width)) {
    const x = left + shareOf(ranges.x, value) * width, half = widthOf(words) / 2;
    axes.append(line(`M${x} ${bottom}v5`, "#444444"));
    if (x - half >= start && x + half <= left + width + right) axes.append(label(words, x, bottom + 14, "middle", { class: "x" }));
  }
  for (const { value, words } of yTicks) {
    const y = bottom - shareOf(ranges.y, value) * height;
    axes.append(line(`M${left} ${y}h-5`, "#444444"), label(words, left - 8, y, "end", { class: "y" }));
  }
  axes.append(label(xName, left + width / 2, bottom + 30, "middle", { class: "name" }), upright(yName, start + 10, top + height / 2, { class: "name" }));
  return axes;
}

function drawBar({ scale, box }, { barNames, right }) {
  const left = box.left + box.width + 10, bottom = box.top + box.height, step = box.height / scale.palette.length;
  const bar = shape("g", { class: "scale" }, ...scale.palette.map((color, i) => shape("rect", {
    x: left, y: bottom - (i + 1) * step, width: BAR_WIDTH, height: step + (i ? 0.6 : 0), fill: `rgb(${color})`,
  })));
  for (const { value, words } of scaleTicks(scale)) {
    const y = bottom - scale.place(value) * box.height;
    bar.append(line(`M${left + BAR_WIDTH} ${y}h${words ? 5 : 3}`, "#444444"));
    if (words) bar.append(label(words, left + BAR_WIDTH + 7, y, "start", { class: "tick" }));
  }
  const namesAt = box.left + box.width + right - LINE_HEIGHT * barNames.length + 6;
  bar.append(...barNames.map((words, i) => upright(words, namesAt + i * LINE_HEIGHT, bottom - box.height / 2, { class: "name" })));
  return bar;
}

function drawChart(panes, { width, height, key, captions, sides }) {
  const keyTop = height - KEY_ROW * (room.key - 0.5), chart = byId("chart");
  for (const [name, value] of Object.entries({ width, height, ...FONT })) chart.setAttribute(name, value);
  chart.replaceChildren(
    ...panes.flatMap((pane, i) => [
      ...captions[i].map(([words, style], row) => label(words, (i + 0.5) * width / panes.length, 10 + row * LINE_HEIGHT, "middle", style)),
      drawAxes(pane, sides[i]),
      ...(sides[i].barNames.length ? [drawBar(pane, sides[i])] : []),
      drawMarks(pane),
    ]),
    shape("g", { id: "key" }, ...key.map(({ words, sample, x, row }) => (
      movedTo([x + 16, keyTop + row * KEY_ROW], shape("g", {}, sample(), label(words, 14, 0, "start")))))),
  );
}
