// The run's statistics: curves against epoch, or for a single map its numbers, and what they mean.

const CURVE_COLORS = ["#0072b2", "#d55e00"], CURVE_HEIGHT = 104;

function inCells(words) {
  const cells = new Set(shown.panes.map(({ map }) => `${map.cell}s`));
  return words.replace("regions", [...cells].join(" or "));
}

const measureText = (value) => (value === null ? "none" : Number(format(value, Number.isInteger(value) ? 17 : 4)).toLocaleString("en", { maximumSignificantDigits: 17 }));

function drawCurve(measure, width) {
  const { panes } = shown, runs = [...new Set(panes.map(({ run }) => run))];
  const known = runs.map(({ epochs }) => epochs.filter(({ measures }) => measures[measure] !== null).map(({ epoch, measures }) => [epoch, measures[measure]]));
  const extent = (values) => {
    const [low, high] = [Math.min, Math.max].map((most) => values.reduce((found, value) => most(found, value)));
    return high - low > 1e-9 * Math.abs(high) ? [low, high] : [low - 1, high + 1];
  };
  const xRange = extent(runs.flatMap(({ epochs }) => [epochs[0].epoch, epochs.at(-1).epoch])), yRange = extent(known.flat().map(([, value]) => value));
  const yTicks = ticks(yRange, 4.5), left = 8 + widest(yTicks.map(({ words }) => words)), right = width - 14, bottom = CURVE_HEIGHT - 30;
  const across = (epoch) => between([left, right], shareOf(xRange, epoch)), up = (value) => between([bottom, 6], shareOf(yRange, value));
  const curve = shape("svg", { width, height: CURVE_HEIGHT, ...FONT, "font-size": 11, "data-measure": measure }, line(`M${left} 4V${bottom}H${right}`, "#888888"));
  for (const { value, words } of ticksAcross(xRange, right - left, 1)) {
    const x = across(value);
    curve.append(line(`M${x} ${bottom}v3`, "#888888"), label(words, Math.min(x, width - widthOf(words) / 2), bottom + 10, "middle", { class: "x" }));
  }
  curve.append(label([...new Set(runs.map(({ unit }) => unit))].join(" or "), (left + right) / 2, bottom + 22, "middle", { class: "name" }));
  curve.append(...yTicks.map(({ value, words }) => label(words, left - 4, up(value), "end")));
  known.forEach((points, i) => {
    const places = points.map(([epoch, value]) => [across(epoch), up(value)]);
    if (places.length) curve.append(line(`M${places.join("L")}`, CURVE_COLORS[i], 1.5, { class: "curve", "stroke-dasharray": i ? "4 2" : "none" }));
    if (places.length < 12) curve.append(...places.map(([cx, cy]) => shape("circle", { cx, cy, r: 2, fill: CURVE_COLORS[i] })));
  });
  panes.forEach((pane, i) => curve.append(line(`M${across(pane.map.epoch)} 4V${bottom}`, CURVE_COLORS[i], 1, { class: "now" })));
  // On the press, since each drawing replaces the element.
  curve.onpointerdown = ({ clientX }) => {
    const epoch = between(xRange, shareOf([left, right], clientX - curve.getBoundingClientRect().left));
    goToEpoch(0, nearestIndex(panes[0].run, epoch));
  };
  return curve;
}

function drawStatistics() {
  const { panes } = shown, hasCurves = panes.some(({ run }) => run.epochs.length > 1), box = byId("curves");
  const isKnown = (name) => panes.some(({ run }) => run.epochs.some(({ measures }) => measures[name] !== null));
  const isWorthShowing = (name) => name !== "n_sampled_regions" || panes.some(({ map }) => !map.grid && map.measures[name]);
  const names = Object.keys(DATA.measures).filter((name) => isKnown(name) && (hasCurves ? DATA.measures[name].meaning : isWorthShowing(name)));
  box.className = hasCurves ? "curves" : "numbers";
  box.replaceChildren(...names.map((name) => {
    const item = element("div", "");
    item.append(element("span", inCells(DATA.measures[name].label)), ...panes.map(({ map }, i) => (
      element("b", (panes.length > 1 ? `${PANE_LETTERS[i]} ` : "") + measureText(map.measures[name]), { style: `color: ${CURVE_COLORS[i]}` }))));
    if (hasCurves) item.append(drawCurve(name, Math.floor(box.clientWidth / 2) - 4));
    return item;
  }));
  byId("meanings").replaceChildren(...names.filter((name) => DATA.measures[name].meaning).map((name) => {
    const paragraph = element("p", inCells(DATA.measures[name].meaning));
    paragraph.prepend(element("b", `${inCells(DATA.measures[name].label)}. `));
    return paragraph;
  }));
}
