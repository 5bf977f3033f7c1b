from dataclasses import dataclass

import lamina
import pytest
from lamina.dialects import settings
from lamina.driver.extensions import registry
from lamina.driver.nested_pass import pipeline_text
from lamina.driver.passes import parse_steps
from lamina.driver.stored_passes import describe_passes, described_passes
from sample_models import ADD_EXP
from xdsl.passes import ModulePass


@dataclass(frozen=True)
class Probe(ModulePass):
    name = "probe"
    tile_sizes: tuple[int, ...] = ()
    path: str = ""
    scale: float = 1.0
    fast: bool = False

    def apply(self, ctx, op):
        assert settings.target_of(op).cpu == "haswell"
        assert settings.recorded_options(op) == {"cse": False}
        for inner in op.ops:
            inner.attributes["probed"] = op.attributes["lamina.options"]


@pytest.fixture(autouse=True)
def _probe(monkeypatch):
    monkeypatch.setattr(registry(), "passes", {"probe": Probe})


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("tile-sizes=4,8 fast", Probe((4, 8), fast=True)),
        (" tile_sizes = {4, 8}\n fast=0 ", Probe((4, 8))),
        ("path=../a-b/c=d.mlir scale=2", Probe(path="../a-b/c=d.mlir", scale=2.0)),
        ("path='a (b), c' scale=1e-3", Probe(path="a (b), c", scale=0.001)),
        ('path="}{"', Probe(path="}{")),
        ("", Probe()),
    ],
)
def test_options(options, expected):
    assert parse_steps(f"builtin.module(probe{{{options}}})") == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "builtin.module()",
        "builtin.module(cse,func.func(dce,probe{fast=true}),te.kernel(cse))",
        "builtin.module(builtin.module(cse,func.func(dce)))",
    ],
)
def test_a_pipeline_prints_and_is_stored_as_it_parsed(text):
    steps = parse_steps(text)
    assert pipeline_text(steps) == text
    assert described_passes(describe_passes(steps)) == steps


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("func.func(cse", r"does not close 'func.func\('"),
        ("cse)", "expected a comma"),
        ("cse dce", "expected a comma"),
        ("cse,,dce", "expected a pass"),
        ("probe{fast", "expected a comma, or options in braces"),
        ("func.fun(cse)", "did you mean 'func.func'"),
        ("func.func(scf.for(cse))", "scf.for, which is not isolated from above"),
        ("func.func(lamina-fuse)", "runs on a whole module"),
    ],
)
def test_a_wrong_pipeline(text, message):
    with pytest.raises(lamina.LaminaError, match=message):
        lamina.run_pipeline(lamina.import_model(ADD_EXP), text)


@pytest.mark.parametrize("anchor", ["func.func", "te.kernel"])
def test_a_nested_pass_has_the_settings_and_changes_only_its_operations(anchor):
    module = lamina.import_model(ADD_EXP)
    lamina.run_pipeline(module, f"lamina-kernels,{anchor}(probe)", mcpu="haswell", cse=False)
    assert [op.name for op in module.ops] == ["te.kernel", "func.func"]
    assert [op.name for op in module.ops if "probed" in op.attributes] == [anchor]


def test_a_nested_pass_may_add_symbols():
    whole, nested = (lamina.import_model(ADD_EXP) for _ in range(2))
    lamina.run_pipeline(whole, "nn-fuse,nn-to-te,te-schedule")
    lamina.run_pipeline(nested, "func.func(nn-fuse,nn-to-te),te.kernel(te-schedule)")
    assert lamina.print_module(nested) == lamina.print_module(whole)
