// What the views share. Strings enter the page only as text nodes, so no name is taken for markup.

const COLOURS = 6;
const report = JSON.parse(document.getElementById("data").textContent);
const kernelNumbers = new Map((report.kernels ?? []).map((kernel, n) => [kernel.name, n]));
const timings = new Map((report.profile ?? []).map((row) => [row.kernel, row]));
const totalSeconds = sum(report.profile ?? [], (row) => row.seconds);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) node.append(child);
  return node;
}

/** html("td.number", {title: "..."}, children...), where the attributes may be left out. */
function html(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes.filter(Boolean));
  return fill(node, children[0]?.constructor === Object ? children.shift() : {}, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

function sum(items, value) {
  return items.reduce((total, item) => total + value(item), 0);
}

function largest(items, value) {
  return items.reduce((most, item) => Math.max(most, value(item)), 0);
}

function figure(number) {
  return Number(number.toPrecision(number < 1000 ? 3 : 15)).toLocaleString("en", {
    maximumFractionDigits: number < 1000 ? 3 : 0,
  });
}

function bytes(count) {
  const power = Math.min(Math.floor(Math.log2(count || 1) / 10), 4);
  return `${figure(count / 1024 ** power)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

function duration(seconds) {
  if (seconds >= 1) return `${figure(seconds)} s`;
  return seconds >= 1e-3 ? `${figure(seconds * 1e3)} ms` : `${figure(seconds * 1e6)} µs`;
}

function percent(share) {
  return `${(share * 100).toFixed(share < 0.1 ? 1 : 0)}%`;
}

function plural(count, noun, many = `${noun}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? noun : many}`;
}

function kernelLink(name) {
  if (!kernelNumbers.has(name)) return html("code", name);
  return html("a.kernel", { href: `#kernels/${kernelNumbers.get(name)}` }, `@${name}`);
}

function bar(share) {
  return html("span.bar", html("span", { style: `width: ${Math.min(share, 1) * 100}%` }));
}

function figures(...pairs) {
  const card = ([label, value]) => html("div", html("dt", label), html("dd", value));
  return html("dl.figures", pairs.filter(Boolean).map(card));
}

/** A column is [heading, what a row shows in it, the class of its cells]. */
function table(rows, columns) {
  const line = (tag, content) =>
    html("tr", columns.map((column) => html(`${tag}.${column[2] ?? ""}`, [content(column)])));
  return html(
    "table",
    html("thead", line("th", ([heading]) => heading)),
    html("tbody", rows.map((row) => line("td", ([, cell]) => cell(row)))),
  );
}

function extentsNote(lead, sizes) {
  const listed = Object.entries(sizes).map((pair) => pair.join(" = ")).join(", ");
  return listed && ` ${lead} ${listed}.`;
}

/** A list of links beside the item that the address selects. */
function browser(entries, describe, first = 0) {
  const list = html("aside", entries);
  const links = list.querySelectorAll("a");
  const detail = html("article");
  let selected = first;
  return {
    node: html("section.split", list, detail),
    select(number) {
      links[selected].removeAttribute("aria-current");
      selected = links[number] ? number : selected;
      links[selected].setAttribute("aria-current", "true");
      links[selected].scrollIntoView({ block: "nearest" });
      detail.replaceChildren(html("div", describe(selected)));
      detail.scrollTop = 0;
    },
    move: (by) => links[selected + by]?.click(),
  };
}
