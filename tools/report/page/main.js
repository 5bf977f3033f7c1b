// The tabs. The address names what is shown, as in #passes/3, and a view is built when first seen.

const TABS = [
  ["Passes", report.passes, passesView, "No pass ran."],
  ["Graph", report.graph?.length, graphView, "The input was past the stages of a graph."],
  ["Kernels", report.kernels?.length, kernelsView, "The stage lamina-kernels makes them."],
  ["Memory", report.memory, memoryView, "The stage lamina-plan makes the memory plan."],
  ["Profile", report.profile?.length, profileView, "lamina-run --html times the kernels."],
].map(([label, content, build, whyEmpty]) => ({
  id: label.toLowerCase(),
  hasContent: Boolean(content),
  link: html(`a.${content ? "" : "idle"}`, { href: `#${label.toLowerCase()}` }, label),
  build: content ? build : () => ({ node: html("p.empty", commonExcuse() ?? whyEmpty) }),
}));

function commonExcuse() {
  if (report.error) return "The command failed before it got this far.";
  return report.passes ? null : "A saved model has only a profile.";
}

let currentTab;

function showAddressed() {
  const [id, item] = location.hash.slice(1).split("/");
  currentTab?.link.removeAttribute("aria-current");
  currentTab = TABS.find((tab) => tab.id === id) ?? TABS.find((tab) => tab.hasContent) ?? TABS[0];
  currentTab.link.setAttribute("aria-current", "page");
  const view = (currentTab.view ??= currentTab.build());
  if (!view.node.isConnected) document.querySelector("main").replaceChildren(view.node);
  view.select?.(Number(item));
}

function summary() {
  const { passes, kernels } = report;
  const seconds = sum(passes ?? [], (pass) => pass.seconds);
  const calls = sum(kernels ?? [], (kernel) => kernel.calls.length);
  return [
    report.target,
    passes?.length > 1 && `${plural(passes.length - 1, "pass", "passes")} in ${duration(seconds)}`,
    calls && `${plural(calls, "call")} of ${plural(kernels.length, "kernel")}`,
    ...Object.entries(report.options ?? {}).map((option) => option.join("=")),
  ].filter(Boolean).join(" · ");
}

document.title = `${report.title} · Lamina`;
document.querySelector("h1").textContent = report.title;
document.getElementById("summary").textContent = summary();
document.getElementById("error").textContent = report.error;
document.querySelector("nav").append(...TABS.map((tab) => tab.link));
addEventListener("hashchange", showAddressed);
addEventListener("keydown", (event) => {
  const by = { j: 1, k: -1 }[event.key];
  if (by && !event.ctrlKey && !event.metaKey) currentTab.view.move?.(by);
});
showAddressed();
