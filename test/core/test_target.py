import llvmlite.binding as llvm
import pytest
from lamina import UnsupportedError
from lamina.core.targets.cpu import CpuTarget
from lamina.core.targets.cpu_models import CPUS

FMA = """
declare <16 x float> @llvm.fmuladd.v16f32(<16 x float>, <16 x float>, <16 x float>)
define void @f(ptr %p) {
  %x = load <16 x float>, ptr %p, align 4
  %y = call <16 x float> @llvm.fmuladd.v16f32(<16 x float> %x, <16 x float> %x, <16 x float> %x)
  store <16 x float> %y, ptr %p, align 4
  ret void
}
"""


@pytest.mark.parametrize("cpu", [cpu for cpus in CPUS.values() for cpu in cpus])
def test_the_description_matches_the_code_that_llvm_generates(cpu, capfd):
    target = CpuTarget.named(cpu)
    module = llvm.parse_assembly(FMA)
    module.triple = target.triple
    assembly = target.machine().emit_assembly(module)
    register = {16: "xmm", 32: "ymm", 64: "zmm"}[target.vector_bytes]
    assert (register if target.architecture == "x86_64" else ".4s") in assembly
    has_fma = "fma" in target.features or target.architecture == "aarch64"
    assert ("fmadd" in assembly or "fmla" in assembly) == has_fma
    assert capfd.readouterr().err == ""  # LLVM only warns of a name that it does not know.


def test_the_host_is_the_default_and_lacks_nothing():
    assert CpuTarget.named() == CpuTarget.named("native") == CpuTarget.host()
    assert CpuTarget.host().missing_features() == []


def test_a_triple_alone_gives_the_baseline_cpu():
    assert CpuTarget.named(triple="aarch64-linux-gnu").features == ("neon",)


def test_missing_features_and_platforms_are_named(monkeypatch):
    haswell = CpuTarget.named("haswell", "x86_64-unknown-linux-gnu")
    monkeypatch.setattr(CpuTarget, "host", lambda: haswell)
    assert "avx512f" in CpuTarget.named("znver4").missing_features()
    assert CpuTarget.named("nehalem", "x86_64-pc-linux-gnu").missing_features() == []
    assert CpuTarget.named("neoverse-n1").missing_features() == ["aarch64-unknown-linux-gnu"]


def test_unknown_names_are_refused():
    with pytest.raises(UnsupportedError, match=r"unknown CPU 'haswel'.*did you mean 'haswell'"):
        CpuTarget.named("haswel", "x86_64-linux-gnu")
    with pytest.raises(UnsupportedError, match="cannot generate code for 'mips-linux'"):
        CpuTarget.named(triple="mips-linux")
