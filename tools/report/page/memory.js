// The arena over time: a rectangle for each buffer, as wide as its life and as tall as its size.

function liveBytes({ steps, buffers }) {
  const changes = new Array(steps.length + 1).fill(0);
  for (const buffer of buffers) {
    changes[buffer.first] += buffer.bytes;
    changes[buffer.last + 1] -= buffer.bytes;
  }
  let live = 0;
  return steps.map((_, n) => (live += changes[n]));
}

function arenaChart({ steps, buffers, arena }, live) {
  const [left, top, width, height] = [76, 84, 1010, 300];
  const x = (step) => left + (step / steps.length) * width;
  const y = (offset) => top + height - (offset / arena) * height;
  const colours = new Map();
  const blocks = buffers.map((buffer) => {
    const { work, node } = steps[buffer.first];
    if (!colours.has(work[0])) colours.set(work[0], colours.size % COLOURS);
    const box = {
      x: x(buffer.first),
      y: y(buffer.offset + buffer.bytes),
      width: x(buffer.last + 1) - x(buffer.first),
      height: Math.max((buffer.bytes / arena) * height, 1),
    };
    const hint = `${buffer.type}, ${bytes(buffer.bytes)} at ${buffer.offset}\n` +
      `steps ${buffer.first} to ${buffer.last}, from ${work.join(", ")} ${node}`;
    const fits = box.width > buffer.type.length * 7 + 8 && box.height > 18;
    return [
      svg("rect", { ...box, class: `colour${colours.get(work[0])}` }, svg("title", {}, hint)),
      fits && svg("text", { x: box.x + 6, y: box.y + 15, class: "label" }, buffer.type),
    ];
  });
  const offsets = [0, 0.25, 0.5, 0.75, 1].map((share) => share * arena).map((offset) => [
    svg("path", { d: `M${left} ${y(offset)}h${width}`, class: "grid" }),
    svg("text", { x: left - 8, y: y(offset) + 4, "text-anchor": "end" }, bytes(offset)),
  ]);
  const every = Math.ceil(steps.length / 20);
  const numbers = steps.map((_, n) =>
    n % every === 0 && svg("text", { x: x(n + 0.5), y: y(0) + 18, "text-anchor": "middle" }, n),
  );
  const base = top - 18;
  const outline = live.map((size, n) => `V${base - (size / arena) * 60}H${x(n + 1)}`).join("");
  return svg(
    "svg",
    { viewBox: "0 0 1100 425", class: "chart", role: "img", "aria-label": "The arena over time" },
    offsets, blocks, numbers,
    svg("path", { d: `M${left} ${base}${outline}V${base}Z`, class: "live" }),
    svg("text", { x: left - 8, y: base - 26, "text-anchor": "end" }, "live bytes"),
    svg("text", { x: left + width / 2, y: 420, "text-anchor": "middle" }, "step"),
  );
}

function memoryView() {
  const { memory } = report;
  const live = liveBytes(memory);
  const summary = figures(
    ["Arena", bytes(memory.arena)],
    ["Most live at once", bytes(largest(live, (size) => size))],
    ["With no sharing", bytes(sum(memory.buffers, (buffer) => buffer.bytes))],
    ["Weights", bytes(memory.weights)],
    memory.state > 0 && ["State", bytes(memory.state)],
  );
  const legend = "A rectangle is a buffer, at its offset, for the steps in which it is live. " +
    "Its colour is that of its kernel.";
  const details = memory.arena === 0 ? html("p", "No launch needs a temporary buffer.") : [
    arenaChart(memory, live),
    html("p", legend, extentsNote("For", report.extents), extentsNote("Assuming", report.assumed)),
    table(memory.buffers, [
      ["Steps", (buffer) => `${buffer.first}–${buffer.last}`, "number"],
      ["Offset", (buffer) => buffer.offset.toLocaleString("en"), "number"],
      ["Size", (buffer) => bytes(buffer.bytes), "number"],
      ["Type", (buffer) => html("code.type", buffer.type)],
      ["First used by", (buffer) => memory.steps[buffer.first].work.map(kernelLink)],
      ["Node", (buffer) => memory.steps[buffer.first].node, "nodes"],
    ]),
  ];
  return { node: html("section.sheet", summary, details) };
}
