// The tabs. The address names what is shown, as in #passes/3, and a view is built when first seen.

const TABS = [
  ["Passes", report.passes, passesView, "A saved model is past all its passes."],
  ["Graph", report.graph?.length, graphView, "There is no graph: the input was past that stage, or a pass failed."],
  ["Kernels", report.kernels?.length, kernelsView, "There are no kernels. The stage lamina-kernels makes them."],
  ["Memory", report.memory, memoryView, "There is no plan. The stage lamina-plan makes it."],
  ["Profile", report.profile?.length, profileView, "Nothing ran. lamina-run --html measures the kernels."],
].map(([label, content, build, whyEmpty]) => ({
  id: label.toLowerCase(),
  hasContent: Boolean(content),
  link: html(`a.${content ? "" : "idle"}`, { href: `#${label.toLowerCase()}` }, label),
  build: content ? build : () => ({ node: html("p.empty", report.passes ? whyEmpty : "A saved model has only a profile.") }),
}));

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
  return [
    report.target,
    passes && `${plural(passes.length - 1, "pass", "passes")} in ${duration(sum(passes, (pass) => pass.seconds))}`,
    kernels?.length && `${plural(sum(kernels, (kernel) => kernel.calls.length), "call")} of ${plural(kernels.length, "kernel")}`,
    ...Object.entries(report.options ?? {}).map((option) => option.join("=")),
  ].filter(Boolean).join(" · ");
}

document.title = `${report.title} · Lamina`;
document.querySelector("h1").textContent = report.title;
document.getElementById("summary").textContent = summary();
Object.assign(document.getElementById("error"), { textContent: report.error, hidden: !report.error });
document.querySelector("nav").append(...TABS.map((tab) => tab.link));
addEventListener("hashchange", showAddressed);
addEventListener("keydown", (event) => {
  const by = { j: 1, k: -1 }[event.key];
  if (by && !event.ctrlKey && !event.metaKey) currentTab.view.move?.(by);
});
showAddressed();
