// The controls, and the drawing that follows each change.

const CLICK_SLOP = 4, SNAP = 8;  // pixels: a press that moves less is a click, and one so near a marker is on it
let drawing = 0;

const control = (id, number) => byId(id + PANE_SUFFIXES[number]);
const steppedPane = () => shown.panes[shown.selection?.pane]?.map?.episodes.length ? shown.selection.pane
  : shown.panes.findIndex(({ map }) => map?.episodes.length);

function setOptions(select, options, value) {
  if (!same([...select.options].map((each) => [each.text, each.value]), options)) select.replaceChildren(...options.map((each) => new Option(...each)));
  select.value = value;
}

function showPaneControls(number) {
  const pane = shown.panes[number], isPair = shown.panes.length > 1;
  control("map", number).hidden = !pane;
  control("row", number).hidden = !pane || (DATA.runs.length === 1 && pane.run.epochs.length === 1);
  if (!pane) return;
  const last = pane.run.epochs.length - 1;
  control("letter", number).hidden = !isPair;
  control("run", number).hidden = DATA.runs.length === 1;
  setOptions(control("run", number), DATA.runs.map((run, i) => [run.short, String(i)]), DATA.runs.indexOf(pane.run));
  Object.assign(control("epoch", number), { hidden: !last, max: last, value: pane.index });
  control("status", number).textContent = statusOf(pane.map);
}

function showStepControls() {
  const pane = shown.panes[steppedPane()], { selection } = shown;
  byId("stepping").hidden = !pane;
  if (!pane) return;
  const episodes = pane.map.episodes.filter(({ states }) => states.length), isStepping = selection && !selection.point;
  const number = Math.min(isStepping ? selection.episode : Number(byId("episode").value), episodes.length - 1);
  const count = countSteps(pane.run, episodes[number]), step = isStepping ? Math.min(selection.step, count - 1) : 0;
  if (isStepping) selection.episode = number;
  setOptions(byId("episode"), episodes.map((_, i) => [`episode ${i}`, String(i)]), number);
  byId("episode").hidden = episodes.length === 1;
  Object.assign(byId("step"), { max: count - 1, value: step });
  const whole = count < episodes[number].length ? `the first ${count} of ${episodes[number].length} states` : `${count} states`;
  byId("step-status").textContent = isStepping ? `step ${step}; ${whole}` : whole;
}

function showControls() {
  const { panes } = shown, [{ run, mode }] = panes;
  document.title = byId("name").textContent = DATA.title || [...new Set(panes.map((pane) => pane.run.name))].join("  and  ");
  setOptions(byId("color"), commonModes().map(({ kind, component, label }) => [label, `${kind} ${component}`]), currentColor().join(" "));
  byId("pair").checked = panes.length > 1;
  const offered = {
    fit: mode.limits,
    trajectory: panes.some(({ map }) => map.episodes.length),
    equilibria: panes.some((pane) => findMode(pane.run, ["basin", 0])),
    pair: DATA.runs.length > 1 || run.epochs.length > 1,
  };
  for (const [id, isOffered] of Object.entries(offered)) byId(id).parentElement.hidden = !isOffered;
  byId("equilibria").disabled = !panes.some(({ map }) => map.loop);
  byId("equilibria").parentElement.title = byId("equilibria").disabled ? loopEpochs(run) : "";
  byId("play").hidden = run.epochs.length === 1;
  byId("play").textContent = shown.playing ? "Pause" : "Play";
  [0, 1].forEach(showPaneControls);
  showStepControls();
}

// Resolves once the maps first show. The body stays busy until they, and the address, are final.
async function draw() {
  const turn = ++drawing, { panes } = shown;
  document.body.setAttribute("aria-busy", true);
  const maps = await Promise.all(panes.map(epochOf).map((epoch) => epoch.unpacked ??= unpack(epoch)));
  await new Promise(requestAnimationFrame);
  if (turn !== drawing) return;
  panes.forEach((pane, i) => Object.assign(pane, { map: maps[i], mode: findMode(pane.run, currentColor()) }));
  makeScales(panes, isOn("fit")).forEach((scale, i) => { panes[i].scale = scale; });
  showControls();
  const layout = layOut(panes, byId("plot").clientWidth, byId("plot").clientHeight), paintings = panes.map(paintPane);
  drawChart(panes, layout);
  showProgress();
  showReadout();
  drawStatistics();
  Promise.all([...paintings, keepInAddress()]).then(() => turn === drawing && document.body.setAttribute("aria-busy", false));
}

function drawAfresh() {
  refit();
  draw();
}

// A second run that was at the same epoch as the first stays with it.
function goToEpoch(number, index) {
  const pane = shown.panes[number], second = shown.panes[1], partner = () => nearestIndex(second.run, epochOf(pane).epoch);
  const follows = second && second.run !== pane.run && second.index === partner();
  pane.index = clamp(index, 0, pane.run.epochs.length - 1);
  if (follows) second.index = partner();
  return draw();
}

// The zoom and the selection stay if they still stand for the same states.
function changePanes(panes) {
  const [before] = shown.panes, ranges = rangesInView(before), pin = shown.selection?.point && valuesAt(before.frame, shown.selection.point);
  const isZoomed = !same(shown.view, [0, 0, 1, 1]);
  setPanes(panes);
  const [{ run, frame }] = shown.panes, stays = areComparable(before.run, run);
  setRanges(!stays ? run.view : isZoomed ? ranges : frame);
  shown.selection = stays && pin ? { pane: Math.min(shown.selection.pane, panes.length - 1), point: sharesAt(frame, pin) } : null;
  drawAfresh();
}

function chooseRun(number, run) {
  const pane = shown.panes[number], isLast = pane.index === pane.run.epochs.length - 1;
  changePanes(shown.panes.with(number, { run, index: isLast ? run.epochs.length - 1 : nearestIndex(run, epochOf(pane).epoch) }));
}

// The second pane starts as the next run, or as the other end of the only one.
function setPair(isPair) {
  const [first] = shown.panes, run = DATA.runs[(DATA.runs.indexOf(first.run) + 1) % DATA.runs.length];
  const index = run !== first.run ? nearestIndex(run, epochOf(first).epoch) : first.index ? 0 : run.epochs.length - 1;
  changePanes(isPair ? [first, { run, index }] : [first]);
}

function select(selection) {
  shown.selection = selection;
  draw();
}

function goToStep(step) {
  if (steppedPane() >= 0) select({ pane: steppedPane(), episode: Number(byId("episode").value), step: clamp(step, 0, byId("step").max) });
}

async function togglePlay() {
  const turn = shown.playing = !shown.playing && {}, isAtEnd = () => shown.panes[0].index === shown.panes[0].run.epochs.length - 1;
  let index = isAtEnd() ? 0 : shown.panes[0].index;
  while (turn && shown.playing === turn) {
    await Promise.all([goToEpoch(0, index), pause(100)]);
    if (shown.playing === turn && isAtEnd()) shown.playing = false;
    index = shown.panes[0].index + 1;
  }
  draw();
}

function pressKey(event) {
  const { key, target, shiftKey } = event, move = { ArrowLeft: -1, ArrowRight: 1 }[key];
  if (event.altKey || event.ctrlKey || event.metaKey || byId("law-dialog").open) return;
  if (key === "Escape") select(null);
  if (!move || (target.type === "range" && !shiftKey)) return;
  event.preventDefault();
  const step = shown.selection?.step;
  if (shiftKey || shown.panes[0].run.epochs.length === 1) goToStep(step === undefined ? 0 : Math.min(step, byId("step").max) + move);
  else goToEpoch(0, shown.panes[0].index + move);
}

// A click near the goal or an equilibrium pins exactly that, and one on the pin releases it.
function click(number, point) {
  const pane = shown.panes[number], place = placer(pane), [x, y] = place(inWindow(pane, point));
  const isNear = (own) => Math.hypot(place(own)[0] - x, place(own)[1] - y) <= SNAP;
  if (shown.selection?.point && shown.selection.pane === number && isNear(inWindow(pane, shown.selection.point))) return select(null);
  const near = markersOf(pane).filter(({ name, point }) => name !== "end" && isInside(point) && isNear(point));
  const distance = ({ point }) => Math.hypot(place(point)[0] - x, place(point)[1] - y);
  const target = near.find(({ name }) => name === "goal") ?? near.sort((a, b) => distance(a) - distance(b))[0];
  select({ pane: number, point: target ? inFrame(pane, target.point) : point });
}

function listenToMap(canvas, number) {
  let press = null, beforeClicks = null;
  const across = ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    return [(clientX - box.left) / box.width, (box.bottom - clientY) / box.height].map((share) => clamp(share, 0, 1));
  };
  const pointAt = (event) => across(event).map((share, axis) => between([shown.view[axis], shown.view[axis + 2]], share));
  canvas.onpointerdown = (event) => {
    if (event.button) return;
    canvas.setPointerCapture(event.pointerId);
    press = { x: event.clientX, y: event.clientY, view: shown.view, isDrag: false };
  };
  canvas.onpointermove = (event) => {
    if (!shown.panes[number]?.map) return;
    if (!(event.buttons && press)) {
      shown.pointer = { pane: number, point: pointAt(event) };
      return shown.selection || showReadout();
    }
    const [u0, v0, u1, v1] = press.view, [right, down] = [event.clientX - press.x, event.clientY - press.y];
    if (!(press.isDrag ||= Math.hypot(right, down) > CLICK_SLOP)) return;
    setView(u0 - right / canvas.clientWidth * (u1 - u0), v0 + down / canvas.clientHeight * (v1 - v0), u1 - u0, v1 - v0);
    draw();
  };
  canvas.onclick = (event) => {
    if (event.detail < 2) beforeClicks = shown.selection;
    if (!press?.isDrag && shown.panes[number]?.map) click(number, pointAt(event));
    press = null;
  };
  canvas.ondblclick = () => {
    setView(0, 0, 1, 1);
    select(beforeClicks);
  };
  canvas.addEventListener("wheel", (event) => {
    event.preventDefault();
    const [u0, v0, u1, v1] = shown.view, [x, y] = across(event), [u, v] = pointAt(event), { frame } = shown.panes[0];
    const factor = Math.exp(event.deltaY * (event.deltaMode ? 0.05 : 0.002));
    const spanU = clamp((u1 - u0) * factor, leastSpan(frame.x), 1), spanV = clamp((v1 - v0) * factor, leastSpan(frame.y), 1);
    setView(u - x * spanU, v - y * spanV, spanU, spanV);
    shown.pointer = { pane: number, point: pointAt(event) };
    draw();
  }, { passive: false });
}

for (const number of [0, 1]) {
  listenToMap(control("map", number), number);
  control("epoch", number).oninput = ({ target }) => goToEpoch(number, Number(target.value));
  control("run", number).onchange = ({ target }) => chooseRun(number, DATA.runs[target.value]);
}
for (const id of Object.keys(SWITCHES)) byId(id).onchange = drawAfresh;
byId("color").onchange = ({ target }) => {
  const [kind, component] = target.value.split(" ");
  shown.color = [kind, Number(component)];
  drawAfresh();
};
byId("pair").onchange = ({ target }) => setPair(target.checked);
byId("step").oninput = ({ target }) => goToStep(Number(target.value));
byId("episode").onchange = () => goToStep(0);
byId("play").onclick = togglePlay;
byId("reset").onclick = () => { setView(0, 0, 1, 1); draw(); };
byId("save").onclick = savePicture;
byId("release").onclick = () => select(null);
byId("copy-json").onclick = ({ target }) => copyLaw(target, lawAsJson);
byId("copy-numpy").onclick = ({ target }) => copyLaw(target, lawAsNumpy);
addEventListener("keydown", pressKey);
addEventListener("resize", drawAfresh);
addEventListener("hashchange", () => { readAddress(); drawAfresh(); });
readAddress();
draw();
