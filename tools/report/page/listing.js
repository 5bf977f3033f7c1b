// Code with line numbers. A chunk stays plain text, which the browser can search, until it is seen.

const CHUNK_LINES = 100;
const TOKEN = new RegExp(
  [
    /(?<comment>\/\/.*|(?<=\s)# .*|loc\(".*)/,
    /(?<string>"(?:\\.|[^"\\])*")/,
    /(?<value>%[\w.$-]+)/,
    /(?<symbol>@[\w.$]+|^\.?\w+:|\bstage \d+)/,
    /(?<type>tensor<[^>]*>|![\w.]+<[^>]*>|\b(?:b?f|u?i)\d+\[[^\]]*\])/,
    /(?<keyword>#?\b[a-z]+\.[a-z_.]+\b|(?<=^\t)[a-z]\w*|\b(?:parallel|for|if|else|return|step)\b)/,
  ].map((part) => part.source).join("|"),
  "g",
);

function highlighted(text) {
  const parts = [];
  let position = 0;
  for (const match of text.matchAll(TOKEN)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(position, match.index), html(`span.${kind}`, match[0]));
    position = match.index + match[0].length;
  }
  return [...parts, text.slice(position)];
}

/** Marks what lies between the words that begin and end both `text` and `other`. */
function markedAgainst(text, other) {
  const [words, others] = [text, other].map((line) => line.split(/(?<= )/));
  let [head, tail] = [0, 0];
  const most = Math.min(words.length, others.length);
  while (head < most && words[head] === others[head]) head++;
  while (head + tail < most && words.at(-1 - tail) === others.at(-1 - tail)) tail++;
  const part = (start, end) => highlighted(words.slice(start, end).join(""));
  const end = words.length - tail;
  return [part(0, head), html("mark", part(head, end)), part(end)];
}

/** In a diff, `kind` is "added" or "removed", and `twin` is the line's other version. */
function lineElement({ text, numbers, kind = "", twin }) {
  const gutter = numbers.map((number) => html("i", { "data-number": number }));
  const content = twin ? markedAgainst(text, twin) : highlighted(text);
  return html(`div.line.${kind}`, gutter, html("span.text", content));
}

const plainChunks = new WeakMap();
const chunkWatcher = new IntersectionObserver((entries) => {
  for (const { target } of entries.filter((entry) => entry.isIntersecting)) {
    chunkWatcher.unobserve(target);
    target.replaceChildren(...plainChunks.get(target).map(lineElement));
  }
});

function chunks(lines) {
  const made = [];
  for (let start = 0; start < lines.length; start += CHUNK_LINES) {
    const part = lines.slice(start, start + CHUNK_LINES);
    const chunk = html("div.chunk", { style: `--lines: ${part.length}` });
    if (Math.max(...part[0].numbers) <= CHUNK_LINES) {
      chunk.append(...part.map(lineElement));
    } else {
      chunk.append(part.map((line) => line.text).join("\n"));
      plainChunks.set(chunk, part);
      chunkWatcher.observe(chunk);
    }
    made.push(chunk);
  }
  return made;
}

function listing(text) {
  const lines = text.trimEnd().split("\n");
  return html("div.listing", chunks(lines.map((line, n) => ({ text: line, numbers: [n + 1] }))));
}

/** Buttons that each show one of `panes`, an object of functions. `choice.name` remembers which. */
function switcher(panes, choice) {
  const body = html("div");
  const names = Object.keys(panes);
  const buttons = names.map((name) =>
    html("button", { onclick: () => show((choice.name = name)) }, name),
  );
  function show(name) {
    buttons.forEach((button, n) => button.setAttribute("aria-pressed", names[n] === name));
    body.replaceChildren(panes[name]());
  }
  show(names.includes(choice.name) ? choice.name : names[0]);
  return [html("div.switcher", buttons), body];
}
