// The graph, top to bottom. Each result runs down a lane of its own, as far as its last reader.

function assignLanes(rows) {
  const lastReader = rows.map((_, n) => n);
  rows.forEach((row, n) => row.sources.forEach((source) => (lastReader[source] = n)));
  const busyUntil = [];
  return rows.map((_, n) => {
    let lane = busyUntil.findIndex((end) => end <= n);
    if (lane < 0) lane = busyUntil.length;
    busyUntil[lane] = lastReader[n];
    return lane;
  });
}

function drawEdges(canvas, rows, cards, lanes) {
  const count = largest(lanes, (lane) => lane) + 1;
  const pitch = Math.min(20, 320 / count);
  const width = count * pitch + 16;
  canvas.style.width = `${width}px`;
  const x = (n) => width - 18 - lanes[n] * pitch;
  const ys = cards.map((card) => card.offsetTop + 19);
  const colour = (n) => `colour${n % COLOURS}`;
  const edges = rows.flatMap((row, to) => row.sources.map((from) => {
    const path = `M${x(from)} ${ys[from]}V${ys[to] - 26}` +
      `C${x(from)} ${ys[to] - 6} ${x(to)} ${ys[to] - 20} ${x(to)} ${ys[to]}`;
    return svg("path", { d: path, class: colour(from), "data-from": from, "data-to": to });
  }));
  const dots = rows.map((_, n) => [
    svg("path", { d: `M${x(n)} ${ys[n]}H${width}`, class: "leader" }),
    svg("circle", { cx: x(n), cy: ys[n], r: 4.5, class: colour(n) }),
  ]);
  canvas.replaceChildren();
  fill(canvas, {}, [edges, dots]);
}

function chipKind(name) {
  if (/matmul|conv(_transpose)?$|winograd/.test(name)) return "product";
  if (/reduce|softmax|norm|pool/.test(name)) return "reduction";
  return /reshape|transpose|slice|broadcast|pack|concat|pad/.test(name) ? "movement" : "";
}

function graphCard(row) {
  const chips = row.members.map(([name, node]) =>
    html(`span.chip.${chipKind(name)}`, { title: node }, name.replace(/^nn\./, "")),
  );
  const nodes = [...new Set(row.members.map(([, node]) => node).filter(Boolean))];
  const timed = row.kernels.map((name) => timings.get(name)).filter(Boolean);
  const seconds = sum(timed, (timing) => timing.seconds / timing.launches);
  const summary = html(
    "summary",
    html(
      "div.head",
      html("span.chips", chips),
      row.kernels.map(kernelLink),
      html("code.type", row.types.join(", ")),
      timed.length > 0 && html("small", { title: "Its kernel's mean" }, duration(seconds)),
    ),
    nodes.length > 0 && html("div.nodes", nodes.join(", ")),
    row.remarks.map((reason) => html("div.declined", `Not fused with what follows: ${reason}`)),
  );
  const card = html(`details.card.${row.kind}`, summary);
  card.style.marginLeft = `${row.depth * 24}px`;
  card.addEventListener("toggle", () => row.text && card.append(listing(row.text)), { once: true });
  return card;
}

function graphView() {
  const rows = report.graph;
  const [cards, lanes] = [rows.map(graphCard), assignLanes(rows)];
  const canvas = svg("svg", { class: "edges", "aria-hidden": true });
  const column = html("div.cards", cards);
  new ResizeObserver(() => drawEdges(canvas, rows, cards, lanes)).observe(column);
  cards.forEach((card, n) => card.addEventListener("pointerenter", () => {
    canvas.querySelectorAll(".lit").forEach((edge) => edge.classList.remove("lit"));
    canvas.querySelectorAll(`[data-from="${n}"], [data-to="${n}"]`)
      .forEach((edge) => edge.classList.add("lit"));
  }));
  const groups = rows.filter((row) => row.kind === "group");
  const fused = plural(sum(groups, (row) => row.members.length), "operation");
  const note = groups.length ? `${fused} in ${plural(groups.length, "group")}` : "Nothing is fused";
  const intro = html("p", `${note}. Data flows down the lines. Click a row for its IR.`);
  return { node: html("section.sheet", intro, html("div.graph", canvas, column)) };
}
