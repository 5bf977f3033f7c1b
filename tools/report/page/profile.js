// Each kernel's time, and a roofline: its speed against what the cores and the memory allow.

function flopRate(timing) {
  return timing.seconds ? timing.flops / timing.seconds : 0;
}

function shareOfFmaLimit(timing) {
  return flopRate(timing) / report.limits.flops_per_second;
}

function byteRate(timing) {
  return timing.seconds ? timing.bytes / timing.seconds : 0;
}

/** A logarithmic axis over whole decades that hold `values`, drawn from `start` to `end`. */
function logAxis(values, start, end) {
  const powers = values.map(Math.log10);
  const [low, high] = [Math.floor(Math.min(...powers) - 0.1), Math.ceil(Math.max(...powers) + 0.1)];
  return {
    at: (value) => start + ((Math.log10(value) - low) / (high - low)) * (end - start),
    ticks: Array.from({ length: high - low + 1 }, (_, n) => 10 ** (low + n)),
  };
}

function roofline(rows, { flops_per_second: peak, bytes_per_second: bandwidth }) {
  const [left, right, top, bottom] = [76, 1080, 24, 300];
  const ridge = peak / bandwidth;
  const intensity = (row) => row.flops / row.bytes;
  const x = logAxis([ridge / 4, ridge * 2, ...rows.map(intensity)], left, right);
  const y = logAxis([peak, x.ticks[0] * bandwidth, ...rows.map(flopRate)], bottom, top);
  const grid = [
    x.ticks.map((tick) => [
      svg("path", { d: `M${x.at(tick)} ${top}V${bottom}`, class: "grid" }),
      svg("text", { x: x.at(tick), y: bottom + 18, "text-anchor": "middle" }, figure(tick)),
    ]),
    y.ticks.map((tick) => [
      svg("path", { d: `M${left} ${y.at(tick)}H${right}`, class: "grid" }),
      svg("text", { x: left - 8, y: y.at(tick) + 4, "text-anchor": "end" }, figure(tick / 1e9)),
    ]),
  ];
  const roof = `M${left} ${y.at(x.ticks[0] * bandwidth)}L${x.at(ridge)} ${y.at(peak)}H${right}`;
  const labelled = [];
  const points = rows.map((row) => {
    const [cx, cy, share] = [x.at(intensity(row)), y.at(flopRate(row)), row.seconds / totalSeconds];
    const r = 4 + 14 * Math.sqrt(share);
    const isClear = labelled.every(([a, b]) => Math.abs(a - cx) > 90 || Math.abs(b - cy) > 24);
    if (isClear) labelled.push([cx, cy]);
    const hint = `${row.kernel}: ${percent(share)} of the time`;
    const label = { x: cx, y: cy - r - 5, "text-anchor": "middle", class: "label haloed" };
    return svg(
      "a",
      { href: `#kernels/${kernelNumbers.get(row.kernel)}` },
      svg("circle", { cx, cy, r, class: "colour0" }, svg("title", {}, hint)),
      isClear && svg("text", label, row.kernel),
    );
  });
  return svg(
    "svg",
    { viewBox: "0 0 1100 345", class: "chart", role: "img", "aria-label": "Roofline" },
    grid,
    svg("path", { d: roof, class: "roof" }),
    points,
    svg("text", { x: (left + right) / 2, y: 340, "text-anchor": "middle" }, "FLOP per byte"),
    svg("text", { transform: "translate(16 157) rotate(-90)", "text-anchor": "middle" }, "GFLOP/s"),
  );
}

function profileView() {
  const { profile, limits } = report;
  const total = { flops: sum(profile, (row) => row.flops), seconds: totalSeconds };
  const summary = figures(
    ["All launches", duration(totalSeconds)],
    ["GFLOP/s", figure(flopRate(total) / 1e9)],
    limits && ["Of the FMA limit", percent(shareOfFmaLimit(total))],
    limits && ["FMA limit", `${figure(limits.flops_per_second / 1e9)} GFLOP/s`],
    limits && ["Memory limit", `${figure(limits.bytes_per_second / 1e9)} GB/s`],
  );
  const gauge = (share) => [bar(share), percent(share)];
  const someNodes = ({ nodes }) =>
    nodes.slice(0, 2).join(", ") + (nodes.length > 2 ? ` and ${nodes.length - 2} more` : "");
  const columns = [
    ["Kernel", (row) => kernelLink(row.kernel)],
    ["Launches", (row) => row.launches, "number"],
    ["Time", (row) => duration(row.seconds), "number"],
    ["Share", (row) => gauge(row.seconds / totalSeconds), "gauge"],
    ["GFLOP/s", (row) => figure(flopRate(row) / 1e9), "number"],
    limits && ["Of the FMA limit", (row) => gauge(shareOfFmaLimit(row)), "gauge"],
    ["GB/s", (row) => row.bytes !== null && figure(byteRate(row) / 1e9), "number"],
    ["Nodes", someNodes, "nodes"],
  ];
  const plotted = profile.filter((row) => row.flops && row.bytes && row.seconds);
  const legend = limits
    ? `The limits were measured after the model, on ${plural(limits.threads, "thread")}. ` +
      "A kernel whose operands are in a cache can pass the memory limit."
    : "Limits are measured only for the CPU. On a simulated GPU, times are the simulator's.";
  const chart = limits && plotted.length > 0 && roofline(plotted, limits);
  const rows = table(profile, columns.filter(Boolean));
  const note = html("p", legend, extentsNote("For", report.extents));
  return { node: html("section.sheet", summary, chart, note, rows) };
}
