// Painting the panes on the screen, and saving them with the chart as one PNG.

const SAVED_SCALE = 2;
const onScreen = [{}, {}];  // for each canvas: what it is being painted with, that `painting`, and its `pixels`
const saving = { done: 1 };

// Where a pane's window lies on a canvas of its box, in whole pixels, and the `view` that those show. Or null.
function coveredPart(pane, scale) {
  const [u0, v0, u1, v1] = viewOfWindow(pane), part = partInView(pane);
  const [wide, tall] = [pane.box.width, pane.box.height].map((side) => Math.round(side * scale));
  if (!part) return null;
  const [left, right] = [part[0], part[2]].map((u) => Math.round(shareOf([u0, u1], u) * wide));
  const [top, bottom] = [part[3], part[1]].map((v) => Math.round(shareOf([v1, v0], v) * tall));
  const view = [between([u0, u1], left / wide), between([v1, v0], bottom / tall), between([u0, u1], right / wide), between([v1, v0], top / tall)];
  return left < right && top < bottom ? { left, top, width: right - left, height: bottom - top, view } : null;
}

function showProgress() {
  const done = onScreen.slice(0, shown.panes.length).map((each) => each.done ?? 1).concat(saving.done);
  byId("working").hidden = Math.min(...done) >= 1;
  byId("progress").value = Math.min(...done);
}

// The first image is there when it returns; the promise is for the last. The same picture isn't begun again.
function paintPane(pane, number) {
  const canvas = byId(`map${PANE_SUFFIXES[number]}`), { box, scale, mode } = pane, part = coveredPart(pane, devicePixelRatio);
  const subject = [DATA.runs.indexOf(pane.run), pane.index, mode.kind, mode.component, scale?.limits, part, box.width, box.height, isOn("boundaries")];
  Object.assign(canvas.style, { left: `${box.left}px`, top: `${box.top}px`, width: `${box.width}px`, height: `${box.height}px` });
  if (!same(subject, onScreen[number].subject)) {
    const job = onScreen[number] = { subject };
    [canvas.width, canvas.height] = [box.width, box.height].map((side) => Math.round(side * devicePixelRatio));
    job.painting = part && keepPainting(paintMap(pane, part.view, part.width, part.height, isOn("boundaries")), ({ done, image, labels }) => {
      if (onScreen[number] !== job) return false;
      if (image) canvas.getContext("2d").putImageData(image, part.left, part.top);
      job.pixels ??= { ...part, labels };
      job.done = done;
      showProgress();
    });
  }
  pane.pixels = onScreen[number].pixels;
  return onScreen[number].painting;
}

async function asImage(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
  await image.decode();
  return image;
}

// What is on the screen now, painted again at twice the size, under its title.
async function savePicture() {
  const chart = byId("chart").cloneNode(true), [width, height] = ["width", "height"].map((side) => Number(chart.getAttribute(side)));
  const heading = wrap(byId("name").textContent, 0.75 * width), top = 8 + 20 * heading.length, boundaries = isOn("boundaries");
  const panes = shown.panes.map((pane) => ({ ...pane, part: coveredPart(pane, SAVED_SCALE) })).filter(({ part }) => part);
  const canvas = element("canvas", "", { width: SAVED_SCALE * width, height: SAVED_SCALE * (height + top) }), context = canvas.getContext("2d");
  Object.assign(context, { fillStyle: "white" }).fillRect(0, 0, canvas.width, canvas.height);
  byId("save").disabled = true;
  for (const pane of panes) {
    const { part, box } = pane;
    await keepPainting(paintMap(pane, part.view, part.width, part.height, boundaries), ({ done, image }) => {
      if (image) context.putImageData(image, SAVED_SCALE * box.left + part.left, SAVED_SCALE * (box.top + top) + part.top);
      saving.done = done;
      showProgress();
    });
  }
  const title = heading.map((words, row) => label(words, width / 2, 14 + 20 * row, "middle", { "font-size": 14, "font-weight": "bold" }));
  const size = { width: canvas.width, height: canvas.height, viewBox: `0 0 ${width} ${height + top}` };
  context.drawImage(await asImage(shape("svg", { ...size, ...FONT }, ...title, movedTo([0, top], chart))), 0, 0);
  const href = URL.createObjectURL(await new Promise((resolve) => canvas.toBlob(resolve)));
  const name = ["regions", ...shown.panes.map(({ map }) => map.stage), shown.panes[0].mode.kind].filter(Boolean).join("-").replaceAll(" ", "-");
  element("a", "", { href, download: `${name}.png` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  byId("save").disabled = false;
}
