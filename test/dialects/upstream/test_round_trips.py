"""The programs beside this file keep their meaning through Lamina's text and upstream's."""

import re
import subprocess
from pathlib import Path

import pytest
from lamina.dialects import upstream
from lamina.dialects.context import make_context
from lamina.dialects.text import parse_module, print_module
from lamina.dialects.upstream.linalg import structured
from lamina.dialects.upstream.linalg.scalars import FUNCTIONS
from lamina.dialects.upstream.linalg.subscripts import SUBSCRIPTS, maps_of, spatial_rank
from upstream_mlir import upstream_tool
from xdsl.dialects import get_all_dialects
from xdsl.ir.affine import AffineExpr

PROGRAMS = {
    path.stem: re.sub("//.*", "", path.read_text())
    for path in sorted(Path(__file__).parent.glob("*.mlir"))
}
GENERIC = "--mlir-print-op-generic"


def mlir_opt(text, *flags):
    command = [upstream_tool("mlir-opt"), *flags]
    done = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def meaning(text):
    """xDSL distributes a product over a sum where upstream does not."""
    normal = "--pass-pipeline=builtin.module(func.func(affine-simplify-structures))"
    text = mlir_opt(text, GENERIC, "--mlir-print-local-scope", *[normal] * ("affine_set" in text))
    return text.replace(" <{nontemporal = false}>", "")  # A default that its passes spell out.


def assert_both_forms_agree_with_upstream(text):
    expected, module = meaning(text), parse_module(text)
    for generic in (False, True):
        assert meaning(print_module(module, generic=generic)) == expected


@pytest.mark.parametrize("name", PROGRAMS)
def test_both_forms_parse_to_the_same_module(name):
    module, context = parse_module(PROGRAMS[name]), make_context()
    custom, generic = print_module(module), print_module(module, generic=True)
    assert '"(' not in custom
    assert all(type(op) is context.get_op(op.name) for op in module.walk())
    assert print_module(parse_module(custom), generic=True) == generic
    assert print_module(parse_module(generic)) == custom
    assert print_module(module.clone()).count("\n") == custom.count("\n")
    assert custom.count("note = ") == PROGRAMS[name].count("note = ")


@pytest.mark.parametrize("name", upstream.DIALECTS)
def test_xdsls_passes_match_every_operation_that_it_has(name):
    ours = {kind.name: kind for kind in upstream.load(name).operations}
    assert all(issubclass(ours[kind.name], kind) for kind in get_all_dialects()[name]().operations)


@pytest.mark.slow
@pytest.mark.parametrize("flags", [(), (GENERIC,), ("--mlir-print-debuginfo",)], ids=str)
@pytest.mark.parametrize("name", PROGRAMS)
def test_upstream_and_lamina_read_each_other(name, flags):
    assert_both_forms_agree_with_upstream(PROGRAMS[name])
    printed = print_module(parse_module(mlir_opt(PROGRAMS[name], *flags)))
    assert meaning(printed) == meaning(PROGRAMS[name])


BUFFERS = "--convert-elementwise-to-linalg --one-shot-bufferize=bufferize-function-boundaries"
AFFINE = f"{BUFFERS} --convert-linalg-to-affine-loops"
PLAIN = f"{BUFFERS}=true|function-boundary-type-conversion=identity-layout-map"
PIPELINES = [
    "--convert-elementwise-to-linalg --one-shot-bufferize --linalg-generalize-named-ops",
    f"{BUFFERS} --buffer-deallocation-pipeline",
    f"{BUFFERS} --convert-linalg-to-parallel-loops --scf-parallel-loop-fusion",
    f"{BUFFERS} --convert-linalg-to-loops --expand-strided-metadata --convert-scf-to-cf",
    f"{AFFINE} --affine-loop-tile=tile-size=7 --affine-parallelize=parallel-reductions",
    f"{AFFINE} --affine-loop-tile=tile-size=7 --affine-loop-normalize",
    f"{AFFINE} --affine-loop-coalescing --affine-scalrep",
    f"{AFFINE} --affine-parallelize --lower-affine --convert-scf-to-cf --canonicalize",
    "--affine-super-vectorize=virtual-vector-size=8|vectorize-reductions",
    f"{PLAIN} --convert-linalg-to-affine-loops --affine-super-vectorize=virtual-vector-size=4,8",
]


@pytest.mark.slow
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_what_upstreams_passes_make(pipeline):
    flags = [flag.replace("|", " ") for flag in pipeline.split()]
    for form in ([], [GENERIC]):
        assert_both_forms_agree_with_upstream(mlir_opt(PROGRAMS["kernels"], *flags, *form))


def named_operation(name, ranks, source, target, settings=""):
    types = [f"tensor<{'?x' * rank}{source}>" if rank is not None else source for rank in ranks]
    types[-1] = types[-1].replace(source, target)
    arguments = ", ".join(f"%a{n}: {type}" for n, type in enumerate(types))
    inputs = f"{', '.join(f'%a{n}' for n in range(len(types) - 1))} : {', '.join(types[:-1])}"
    operands = f"ins({inputs}) outs(%a{len(types) - 1} : {types[-1]})"
    return f"""func.func @{name}_{source}_{target}({arguments}) -> {types[-1]} {{
      %r = linalg.{name} {settings} {operands} -> {types[-1]}
      return %r : {types[-1]}
    }}"""


def named_operations():
    upstream_lacks = ("ncw_min", "nchw_min", "ncw_max_", "nchw_max_", "ndhwc_max_", "ndhwc_min_")
    for name in SUBSCRIPTS:
        if name == "contract" or any(part in name for part in upstream_lacks):
            continue
        rank = spatial_rank(name)
        ranks = [len(map.results) for map in maps_of(name, [1] * rank, [1] * rank)]
        ranks = [rank or None for rank in ranks[:-1]] + ranks[-1:]
        strides, dilations = (
            f"dense<{x[:rank]}> : tensor<{rank}xi64>" for x in ([2, 3, 4], [5, 6, 7])
        )
        settings = f"{{strides = {strides}, dilations = {dilations}}}" * ("_n" in name)
        for types in (("i8", "i32"), ("i8", "f32"), ("f32", "f16")):
            yield named_operation(name, ranks, *types, settings)
    for name, (count, on_floats, on_integers) in FUNCTIONS.items():
        types = ["f32"] * (bool(on_floats) and "unsigned" not in name) + ["i32"] * (
            bool(on_integers) and count > 1
        )
        for type in types if name != "select" else ["i1"]:
            kind = f"kind=#linalg.elementwise_kind<{name}>"
            text = named_operation("elementwise", [2] * (count + 1), type, type, kind)
            yield text.replace("@elementwise", f"@{name}")


@pytest.mark.slow
def test_each_named_operation_stands_for_upstreams_generic():
    text = "\n".join(named_operations())
    assert_both_forms_agree_with_upstream(text)
    modules = parse_module(text), parse_module(mlir_opt(text, "--linalg-generalize-named-ops"))
    for pair in zip(*(module.ops for module in modules), strict=True):
        ours, theirs = (structured(function.body.block.last_op.prev_op) for function in pair)
        # The parallel loops may come in any order, but a sum's order decides its rounding.
        assert in_order(ours) == in_order(theirs), pair[0].sym_name


def in_order(nest):
    loops = [x.position for x in nest.maps[-1].results]
    loops += [loop for loop, is_reduction in enumerate(nest.is_reduction) if is_reduction]
    renamed = [AffineExpr.dimension(loops.index(loop)) for loop in range(len(nest.is_reduction))]
    return [[x.replace_dims_and_symbols(renamed, ()) for x in map.results] for map in nest.maps]
