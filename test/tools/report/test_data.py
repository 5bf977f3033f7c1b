"""What ``--html`` puts in the page. test_page.py looks at how a browser shows it."""

import json
import re
from collections import Counter
from itertools import combinations
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
from lamina.tools import opt, run
from lamina.tools.demo import transformer_block
from onnx_graphs import OnnxGraph
from sample_models import ADD_EXP, perceptron, saved

FAULTY = str(Path(__file__).parents[1] / "extensions" / "faulty.py")


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(perceptron(), tmp_path)
    onnx.save(transformer_block(), "block.onnx")


def report(tool, *arguments, status=0):
    assert tool.main([*arguments, "--html", "report.html"]) == status
    page = Path("report.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def of_text(text, *flags):
    Path("input.mlir").write_text(text)
    return report(opt, "input.mlir", *flags)


def named(records, name):
    return next(record for record in records if record["name"] == name)


def replay(passes):
    lines = []
    for record in passes:
        for start, end, added in reversed(record["edits"]):
            lines[start:end] = added
    return "\n".join(lines)


def test_the_edits_add_up_to_the_module_that_is_printed(capsys):
    def bare(text):
        return re.sub(r"weight\([^)]*\)", "", text).split()

    text = replay(report(opt, "block.onnx", "-p", "lamina-plan")["passes"])
    printed = capsys.readouterr().out.splitlines()[1:-1]
    unnamed = [re.sub(r"%\w+", "%", x) for x in (text, "\n".join(printed))]
    assert bare(unnamed[0]) == bare(unnamed[1])
    assert str(Path.cwd()) not in text


def test_a_diff_holds_no_renumbering():
    data = of_text(
        """func.func @main(%0: tensor<4xf32>) -> tensor<4xf32> {
          %1 = nn.exp %0 : tensor<4xf32>
          %2 = nn.exp %0 : tensor<4xf32>
          %3 = nn.tanh %1 : tensor<4xf32>
          %4 = nn.add %3, %2 : tensor<4xf32>
          func.return %4 : tensor<4xf32>
        }""",
        *("-p", "cse,cse"),
    )
    first, second = data["passes"][1:]
    assert first["edits"] == [[2, 3, []], [4, 5, ["  %4 = nn.add %3, %1 : tensor<4xf32>"]]]
    assert second["edits"] == []
    assert [record["operations"] for record in data["passes"]] == [6, 5, 5]


def test_groups_have_their_sources_kernels_and_reasons():
    data = report(opt, "block.onnx", "-p", "lamina-schedule")
    rows = data["graph"]

    def number_of(node):
        return next(n for n, row in enumerate(rows) if node in [x for _, x in row["members"]])

    residual = rows[number_of("residual")]
    assert residual["sources"] == [number_of("tokens"), number_of("heads")]
    assert residual["remarks"] == ["2 kernels read it"]
    assert number_of("wide") == number_of("active")
    linked = [name for row in rows for name in row["kernels"]]
    assert linked == [kernel["name"] for kernel in data["kernels"]]
    fusion = named(data["passes"], "nn-fuse")
    assert fusion["stage"] == "fuse"
    assert "node 'residual': nn.add: not fused: 2 kernels read it" in fusion["remarks"]


def test_groups_of_text_find_their_kernels_without_node_names():
    rows = of_text(ADD_EXP, "-O0")["graph"]
    assert [row["kernels"] for row in rows if row["kind"] == "group"] == [["exp"], ["add"]]


def test_a_loop_encloses_its_body():
    data = of_text(
        """func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
          %last = nn.loop count 5 carry (%a = %x) read (%b = %y) {
            %sum = nn.add %a, %b : tensor<4xf32>
            nn.yield %sum
          } : tensor<4xf32>
          func.return %last : tensor<4xf32>
        }""",
        "-O2",
    )
    assert [(row["members"][0][0], row["sources"], row["depth"]) for row in data["graph"][2:]] == [
        ("nn.loop", [0, 1], 0),
        ("nn.add", [2], 1),
        ("end of nn.loop", [3], 0),
        ("output", [4], 0),
    ]
    assert "plan.loop" in [step["work"][0] for step in data["memory"]["steps"]]


def test_a_schedule_reads_as_loops():
    (kernel,) = of_text("""te.kernel @k(%x: tensor<64x32xf32>) {
      %a = te.stage nest #te.nest<axes [[0], [1]] tile [1, 8] loops [[0, 1], [1, 1]] at [1, 1]> {
        %v = te.load %x[i0, i1] : f32
        te.yield %v
      } : tensor<64x32xf32>
      %b = te.stage nest #te.nest<axes [[0]] tile [4] loops [[0, 4], [0, 1]] parallel 1 lanes 4> {
        %s = te.reduce kind "add" axes [r0] extents [32] {
          %v = te.load %a[i0, r0] : f32
          te.yield %v
        } : f32
        te.yield %s
      } : tensor<64xf32>
      te.yield %b
    }""")["kernels"]
    assert kernel["schedule"].splitlines() == [
        "parallel for i0 in 0..64 step 16",
        "  for i0",
        "    for i1 step 8",
        "      stage 0: f32[64, 32]  // tile 1 x 8",
        "  for i0 in up to 16 step 4",
        "    stage 1: f32[64] = add over 32  // tile 4, 4 lanes",
    ]
    assert "lamina_k:" in kernel["code"]


@pytest.mark.parametrize(
    ("flags", "schedule", "code"),
    [
        ("-p lamina-kernels", "", ""),
        ("-O2", "tile", "lamina_add:"),
        ("-t cuda", "#simt.schedule<elementwise", "__global__"),
    ],
)
def test_a_kernel_shows_what_its_stage_has_decided(flags, schedule, code):
    (kernel,) = of_text(ADD_EXP.replace("nn.exp %x", "nn.add %x, %x"), *flags.split())["kernels"]
    assert kernel["text"].startswith("te.kernel @add")
    assert schedule in kernel["schedule"] and code in kernel["code"]
    assert bool(kernel["why_no_code"]) == (not code)


def test_the_memory_plan_is_the_models_and_survives_a_stop():
    memory = report(opt, "block.onnx", "-p", "lamina-plan", "-o", "plan.mlir")["memory"]
    assert memory["arena"] == lamina.compile("block.onnx").stats.arena_bytes
    assert memory["weights"] == 4 * (3 * 128 * 128 + 2 * 128 + 2 * 128 * 512)
    assert sum(buffer["bytes"] for buffer in memory["buffers"]) > memory["arena"]
    for a, b in combinations(memory["buffers"], 2):
        live_together = a["first"] <= b["last"] and b["first"] <= a["last"]
        overlap = a["offset"] < b["offset"] + b["bytes"] and b["offset"] < a["offset"] + a["bytes"]
        assert not (live_together and overlap)
    resumed = report(opt, "plan.mlir")
    assert (resumed["memory"], resumed["graph"]) == (memory, [])


def test_a_cached_model_is_compiled_again_and_profiled_for_its_inputs():
    assert run.main(["model.onnx", "-O0"]) == 0
    np.save("x.npy", np.ones((5, 19), np.float32))
    data = report(run, "model.onnx", "-O0", "--input", "x=x.npy")
    assert named(data["passes"], "nn-to-te")["edits"]
    assert (data["extents"], data["assumed"]) == ({"batch": 5}, {})
    calls = {kernel["name"]: len(kernel["calls"]) for kernel in data["kernels"]}
    assert Counter({row["kernel"]: row["launches"] for row in data["profile"]}) == calls
    last = next(row for row in data["profile"] if row["nodes"] == ["y"])
    assert (last["flops"], last["bytes"]) == (2 * 5 * 23 * 7, 4 * (5 * 23 + 23 * 7 + 5 * 7))
    assert min(data["limits"].values()) > 0


def test_a_size_that_no_input_gives_is_called_assumed():
    assert report(opt, "model.onnx", "-O0")["assumed"] == {"batch": 64}


def test_the_report_follows_a_specialisation_and_counts_what_a_gather_reads():
    g = OnnxGraph()
    rows = g.Gather(g.normal(1000, 8), g.declare("ids", np.int64, [3]))
    onnx.save(g.model(g.ReduceSum(rows, g.declare("axes", np.int64, [1]))), "variant.onnx")
    np.savez("inputs.npz", ids=[4, 5, 6], axes=[1])
    data = report(run, "variant.onnx", "--inputs", "inputs.npz")
    assert {x["name"] for x in data["kernels"]} == {x["kernel"] for x in data["profile"]}
    assert 3 * 8 * 4 < sum(row["bytes"] for row in data["profile"]) < 1000


def test_a_saved_model_has_a_profile():
    lamina.compile("model.onnx").save("model.lamina")
    data = report(run, "model.lamina")
    assert "passes" not in data and data["profile"][0]["seconds"] > 0


@pytest.mark.parametrize("tool", [opt, run])
def test_a_crash_leaves_the_passes_before_it(tool):
    flags = "-O2", "--load", FAULTY, "--insert-pass", "after:fuse=crash", "--reproducer", "r.mlir"
    data = report(tool, "block.onnx", *flags, status=1)
    *before, crash = data["passes"]
    assert named(before, "nn-fuse")["operations"]
    assert (crash["name"], crash["operations"]) == ("crash", None)
    assert data["error"].startswith("pass 'crash' crashed")


def test_a_pass_that_breaks_the_module_is_shown_with_its_damage():
    Path("orphan.py").write_text("""
from xdsl.passes import ModulePass

class Orphan(ModulePass):
    name = "orphan"

    def apply(self, ctx, op):
        next(x for x in op.walk() if x.name == "nn.exp").operands = []

def register(registry):
    registry.add_pass(Orphan)
""")
    Path("input.mlir").write_text(ADD_EXP)
    data = report(opt, "input.mlir", "--load", "orphan.py", "-p", "orphan", status=1)
    assert data["error"].startswith("after pass 'orphan'") and data["passes"][-1]["edits"]


@pytest.mark.parametrize(
    ("tool", "flags", "message"),
    [
        (run, "--html absent/report.html", "absent/report.html: cannot write: there is no folder"),
        (opt, "--html .", "it is a folder"),
        (run, "--html ./model.onnx", "would replace a file"),
        (run, "--html out --save out", "would replace a file"),
        (opt, "--html out -o out", "would replace a file"),
    ],
)
def test_a_bad_path_is_refused_before_any_work(tool, flags, message, capsys):
    model = Path("model.onnx").read_bytes()
    assert tool.main(["model.onnx", *flags.split()]) == 1
    printed = capsys.readouterr()
    assert message in printed.err and not printed.out
    assert Path("model.onnx").read_bytes() == model


@pytest.mark.parametrize(("tool", "flag"), [(run, "--demo"), (opt, "--split-input-file")])
def test_a_report_is_of_one_model(tool, flag):
    with pytest.raises(SystemExit, match="2"):
        tool.main([flag, "--html", "report.html"])


def test_no_name_becomes_markup():
    name = "</script><!--<b>$data"
    data = of_text(ADD_EXP.replace("f32>\n  %sum", f'f32> loc("{name}")\n  %sum'))
    assert ["nn.exp", name] in [member for row in data["graph"] for member in row["members"]]
    assert "<b>" not in Path("report.html").read_text()


def test_a_loop_kernel_shows_its_loops_and_its_llvm_ir():
    source = Path(__file__).parents[3] / "examples" / "smooth.mlir"
    (kernel,) = report(opt, str(source), "-p", "lamina-loops")["kernels"]
    assert "define" in kernel["llvm"] and "for (" in kernel["schedule"]
