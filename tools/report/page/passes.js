// The passes in order, and what each did to the IR. A pass holds its edits of the text before it.

const CONTEXT_LINES = 3;

function linesAfter(number) {
  let lines = [];
  for (const { edits } of report.passes.slice(0, number + 1)) {
    const parts = [];
    let position = 0;
    for (const [start, end, added] of edits) {
      parts.push(lines.slice(position, start), added);
      position = end;
    }
    if (edits.length) lines = [...parts, lines.slice(position)].flat();
  }
  return lines;
}

function folded(lines, keptBefore, keptAfter) {
  const hidden = lines.slice(keptBefore, Math.max(lines.length - keptAfter, 0));
  if (hidden.length <= CONTEXT_LINES) return chunks(lines);
  const unfold = (event) => event.target.replaceWith(...chunks(hidden));
  return [
    chunks(lines.slice(0, keptBefore)),
    html("button.fold", { onclick: unfold }, plural(hidden.length, "unchanged line")),
    chunks(lines.slice(keptBefore + hidden.length)),
  ];
}

function diff(number) {
  const old = linesAfter(number - 1);
  const parts = [];
  let [before, after] = [0, 0];
  const keepUntil = (end, context) => {
    const leading = parts.length ? CONTEXT_LINES : 0;
    const kept = old.slice(before, end).map((text) => ({ text, numbers: [++before, ++after] }));
    parts.push(folded(kept, leading, context));
  };
  for (const [start, end, added] of report.passes[number].edits) {
    keepUntil(start, CONTEXT_LINES);
    const removed = old.slice(start, end);
    const side = (kind, lines, others, numbers) => {
      const twins = lines.length === others.length ? others : [];
      return lines.map((text, n) => ({ text, kind, twin: twins[n], numbers: numbers() }));
    };
    parts.push(chunks([
      ...side("removed", removed, added, () => [++before, ""]),
      ...side("added", added, removed, () => ["", ++after]),
    ]));
  }
  keepUntil(old.length, 0);
  return html("div.listing", parts);
}

function passEntry(pass, number) {
  const stage = pass.stage !== report.passes[number - 1]?.stage && html("h3", pass.stage);
  const added = sum(pass.edits, ([, , lines]) => lines.length);
  const removed = sum(pass.edits, ([start, end]) => end - start);
  const failed = pass.operations === null;
  const link = html(
    `a.${failed ? "failed" : pass.edits.length ? "" : "idle"}`,
    { href: `#passes/${number}` },
    html("span.name", pass.name),
    number > 0 && added > 0 && html("ins", `+${added}`),
    removed > 0 && html("del", `−${removed}`),
    number > 0 && html("small", failed ? "failed" : `${(pass.seconds * 1e3).toFixed(0)} ms`),
  );
  return [stage, link];
}

function describePass(number, choice) {
  const [pass, previous] = [report.passes[number], report.passes[number - 1]];
  const whole = () => listing(linesAfter(number).join("\n"));
  const heading = html("h2", html("code", pass.spec || pass.name));
  if (!previous) return [heading, html("p", plural(pass.operations, "operation")), whole()];
  const remarks = pass.remarks.length > 0 && html(
    "details.remarks",
    { open: pass.remarks.length <= 6 },
    html("summary", plural(pass.remarks.length, "remark")),
    html("ul", pass.remarks.map((remark) => html("li", remark))),
  );
  if (pass.operations === null) {
    return [heading, html("p", "It failed on this IR."), remarks, whole()];
  }
  const effect = pass.edits.length
    ? `${previous.operations.toLocaleString("en")} → ${plural(pass.operations, "operation")}`
    : "No change";
  const panes = { Diff: () => diff(number), "Whole IR": whole };
  const outcome = html("p", `${effect}, in ${duration(pass.seconds)}`);
  return [heading, outcome, remarks, switcher(panes, choice)];
}

function passesView() {
  const choice = {};
  const firstChange = report.passes.findIndex((pass, n) => n > 0 && pass.edits.length);
  const first = report.error ? report.passes.length - 1 : Math.max(firstChange, 0);
  return browser(report.passes.map(passEntry), (number) => describePass(number, choice), first);
}
