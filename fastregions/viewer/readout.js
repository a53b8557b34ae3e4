// The read-out of the selected state, or of the one under the pointer.

// Ever tighter ways to show it, tried in turn until all of it is in sight.
const FITS = [
  { size: 12 },
  { size: 12, hex: true },
  { size: 11, hex: true },
  { size: 10, hex: true },
  { size: 11, hex: true, most: 48 },
  { size: 10, hex: true, most: 24 },
  { size: 10, hex: true, most: 6 },
];
// Both only grow until `refit`, so that the panel doesn't flicker under a moving pointer.
const fitted = { level: 0, height: 0 };

function refit() {
  Object.assign(fitted, { level: 0, height: 0 });
  Object.assign(room, { captions: 0, key: 1 });
}

function currentReading() {
  const chosen = shown.selection ?? shown.pointer, pane = shown.panes[chosen.pane] ?? shown.panes[0];
  return { pane, picked: pane.map && pick(pane, chosen) };
}

function actionText({ run, map }, output) {
  const { head } = map.policy, actions = actionsOf(head, output), starts = groupRanges(head, output).map(([start]) => start);
  const names = isChoice(head) && run.actionNames.length ? actions.map((option, i) => run.actionNames[starts[i] + option]) : [];
  return `${vector(actions)} ${names.join(", ")}`.trim();
}

function regionText(map, { region, isOnWindow }) {
  if (region >= 0) return String(region);
  return !isOnWindow ? "not in this map" : map.grid ? "missed by the grid" : "none: on a boundary";
}

function patternText(bits, { hex, most = Infinity }) {
  if (!hex) return bits.join("");
  if (bits.length > 16 * most) return `${bits.filter(Boolean).length} of ${bits.length} bits are on`;
  const digit = (i) => upTo(4).reduce((sum, j) => 2 * sum + (bits[4 * i + j] ?? 0), 0).toString(16);
  return `0x${upTo(Math.ceil(bits.length / 4)).map(digit).join("")}`;
}

function loopRows(map, { point }) {
  const number = map.loop?.equilibria.findIndex((each) => each.point.every((share, axis) => Math.abs(share - point[axis]) < 1e-12)) ?? -1;
  if (number < 0) return {};
  const { kind, poles } = map.loop.equilibria[number];
  const pole = ([real, imaginary]) => format(real, 5) + (imaginary ? `${imaginary < 0 ? "" : "+"}${format(imaginary, 5)}i` : "");
  return { equilibrium: `no. ${number}, ${kind}`, poles: poles.map(pole).join(", ") };
}

function modeRows(pane, picked) {
  const { run, map, mode, scale } = pane;
  if (!picked.isOnWindow || ["pattern", "action", "area"].includes(mode.kind)) return {};
  const value = valueAt(run, map, mode, picked.point, picked.region);
  return Number.isFinite(value) ? { [mode.kind]: scale.names?.[value] ?? format(value) } : {};
}

// Enough to tell neighbouring pixels apart.
function stateDigits(pane) {
  const needed = Object.values(rangesInView(pane)).map(([low, high]) => Math.log10(Math.max(-low, high) / (high - low)) + 5);
  return clamp(Math.ceil(Math.max(...needed)), 10, 17);
}

function readoutRows(pane, picked, fit) {
  const { run, map } = pane, { head } = map.policy, { state, region, made: { output, bits } } = picked;
  const { K, b, digits } = gainsAt(map, picked), { most = Infinity } = fit, options = optionValues(head, output);
  const list = (values, digits) => (values.length > most ? `${vector(values.slice(0, most), digits).slice(0, -1)}, … ${values.length} in all]` : vector(values, digits));
  const other = shown.panes.find((each) => each !== pane && same(each.run.states, run.states));
  const result = run.givesValues ? "value" : "action";
  return {
    state: list(state, most < Infinity ? 6 : stateDigits(pane)),
    reward: Number.isFinite(picked.reward) && format(picked.reward),
    [result]: actionText(pane, output),
    [other && `${result} in ${PANE_LETTERS[shown.panes.indexOf(other)]}`]: other && actionText(other, forward(other.map.policy, state).output),
    "Q-values": head.kind === "argmax" && list(options),
    chances: ["softmax", "binary"].includes(head.kind) && list(upTo(options.length).map((i) => probability(head, output, i))),
    ...modeRows(pane, picked),
    ...loopRows(map, picked),
    [map.cell]: regionText(map, picked),
    area: region >= 0 && format(map.areas[region]) + (map.grid ? " (from pixels)" : ""),
    [map.linear ? "law" : "local law"]: lawToRead(pane),
    K: K.length * state.length > most ? `${K.length} × ${state.length}; pin and copy the law for them` : `[${K.map((row) => vector(row, digits)).join(",\n ")}]`,
    b: list(b, digits),
    atoms: head.atoms && list(head.atoms),
    pattern: patternText(bits, fit),
  };
}

function readingName(pane, picked) {
  const { selection, panes } = shown, where = panes.length > 1 ? ` in ${PANE_LETTERS[panes.indexOf(pane)]}` : "";
  if (!selection) return `Under the pointer${where}. Click to pin, and to copy the law.`;
  return selection.point || !picked ? `Pinned${where}` : `Step ${picked.step}${where}`;
}

function showReadout() {
  const { pane, picked } = currentReading(), list = byId("readout"), aside = document.querySelector("aside");
  byId("reading").textContent = readingName(pane, picked);
  byId("pinned").hidden = !shown.selection;
  byId("copy-json").disabled = byId("copy-numpy").disabled = !picked;
  if (!picked) return list.replaceChildren(element("dt", "state"), element("dd", "none in this map"));
  for (list.style.minHeight = ""; ; fitted.level++) {
    const rows = Object.entries(readoutRows(pane, picked, FITS[fitted.level])).filter(([, value]) => value);
    list.replaceChildren(...rows.flatMap(([name, value]) => [element("dt", name), element("dd", value)]));
    list.style.fontSize = `${FITS[fitted.level].size}px`;
    if (fitted.level === FITS.length - 1 || list.offsetTop + list.offsetHeight <= aside.clientHeight) break;
    fitted.height = 0;
  }
  fitted.height = Math.max(fitted.height, list.offsetHeight);
  list.style.minHeight = `${fitted.height}px`;
}

// Where the browser keeps its clipboard from the page, the text is shown instead.
async function copyLaw(button, write) {
  const { pane, picked } = currentReading(), text = byId("law-text").value = write(pane, picked);
  try {
    await navigator.clipboard.writeText(text);
    button.classList.add("done");
    setTimeout(() => button.classList.remove("done"), 1200);
  } catch {
    byId("law-dialog").showModal();
    byId("law-text").select();
  }
}
