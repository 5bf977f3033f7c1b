// Each kernel's schedule, formulas and code.

const CODE_NAMES = { cpu: "Assembly", cuda: "CUDA", rocm: "HIP", hlsl: "HLSL" };

function kernelEntry(kernel, number) {
  const timing = timings.get(kernel.name);
  return html(
    "a",
    { href: `#kernels/${number}` },
    html("span.name", kernel.name),
    html("small", `×${kernel.calls.length}`),
    timing && html("small", percent(timing.seconds / totalSeconds)),
  );
}

function describeKernel(kernel, choice) {
  const timing = timings.get(kernel.name);
  const callers = () => table(kernel.calls.map((nodes, n) => [n + 1, nodes]), [
    ["Call", ([number]) => number, "number"],
    ["Nodes of the model", ([, nodes]) => nodes.join(", ")],
  ]);
  const code = () => (kernel.code ? listing(kernel.code) : html("p.empty", kernel.why_no_code));
  const panes = {
    ...(kernel.schedule && { Schedule: () => listing(kernel.schedule) }),
    IR: () => listing(kernel.text),
    ...(kernel.llvm && { "LLVM IR": () => listing(kernel.llvm) }),
    [CODE_NAMES[report.device]]: code,
    Calls: callers,
  };
  return [
    html("h2", html("code", `@${kernel.name}`)),
    timing && figures(
      ["A launch", duration(timing.seconds / timing.launches)],
      ["Share of the time", percent(timing.seconds / totalSeconds)],
      ["GFLOP/s", figure(flopRate(timing) / 1e9)],
      report.limits && ["Of the FMA limit", percent(shareOfFmaLimit(timing))],
    ),
    switcher(panes, choice),
  ];
}

function kernelsView() {
  const choice = {};
  const slowest = kernelNumbers.get(report.profile?.[0]?.kernel);
  const describe = (number) => describeKernel(report.kernels[number], choice);
  return browser(report.kernels.map(kernelEntry), describe, slowest);
}
