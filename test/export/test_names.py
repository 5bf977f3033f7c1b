"""Whatever a model calls things stays plain text, and its sizes mean the same in C."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from lamina.core.index import evaluate, maximum, minimum, symbol
from lamina.export import c_syntax, templates
from lamina.export.project import library_name
from onnx_graphs import OnnxGraph
from projects import CallError, Library, build, compile_c, export, needs, run

NAMES = [
    'say "hi"',
    "two\nlines\\",
    "*/ #error /*",
    "../../up",
    "größe 名前",
    "${HOME};$<0:>@name@ %s%n ??/",
]


def awkward_model():
    g = OnnxGraph()
    table, outputs = g.weight(g.normal(4, 3), "".join(NAMES)), []
    for name in NAMES:
        ids = g.input([1, 3], f"in {name}", [f"size {name}"])
        outputs.append(g.Gather(table, ids, name=name, outputs=[f"out {name}"]))
    return g.model(*outputs), g.feeds


@pytest.mark.parametrize("device", ["CPU", "CUDA", "ROCm"])
def test_names_reach_only_strings(tmp_path, device):
    folder = export(awkward_model()[0], tmp_path / "rt", "-O0", "-fkernels_as_files", device=device)
    info = json.loads((folder / "para_info.json").read_text())
    assert list(info["input"]) == [f"in {name}" for name in NAMES]
    assert list(info["output"]) == [f"out {name}" for name in NAMES]
    assert {path.name for path in tmp_path.iterdir()} == {"rt", "rt.onnx"}
    for path in folder.rglob("*"):
        assert re.fullmatch(r"[\w./-]+", str(path.relative_to(folder)), re.ASCII)
        if path.is_file() and path.suffix not in (".o", ".bin"):
            text = path.read_text(encoding="ascii")
            assert path.name in ("program.c", "rt.h", "para_info.json") or "#error" not in text


@needs("cc")
def test_names_come_back_from_c(tmp_path):
    source, feeds = awkward_model()
    with Library(build(export(source, tmp_path / "rt", "-O0"))) as library:
        dims = {name[4:]: 2 for name in library.macros if name.startswith("DIM_")}
        outputs = library.outputs()
        library.call("describe", library.dims(dims), None, outputs)
        assert [tensor.name.decode() for tensor in outputs] == [f"out {name}" for name in NAMES]
        for name in NAMES:
            with pytest.raises(CallError, match=re.escape(f"node '{name}': index 9")):
                library.run(feeds | {f"in {name}": np.int64([0, 9])}, **dims)


def test_library_names():
    folders = {"nnfusion_rt": "nnfusion_rt", "my-model.v2": "my_model_v2", "3d": "model_3d"}
    assert {name: library_name(name) for name in folders} == folders
    assert library_name("模型") == "model"


def test_no_library_name_can_clash_with_the_runtime():
    root = Path(templates.__file__).parent
    header = (root / "project/library.h").read_text()
    suffixes = tuple(re.findall(r"@name@(_\w+)", header, re.IGNORECASE))
    sources = (path for part in ("host", "cpu", "gpu") for path in (root / part).glob("*.[ch]"))
    names = {name for path in sources for name in re.findall(r"\b[^\W_]\w+", path.read_text())}
    assert {x for x in names if x.endswith(suffixes) and not x.startswith("pthread_")} == {"F_OK"}


@needs("cc")
def test_expressions_have_their_values_and_stay_below_their_magnitudes(tmp_path):
    a, b = symbol("a"), symbol("b")
    indices = [-a, a * b * 3 - b - 7, (a - 9) // 4, (a - 9) % b, minimum(a, b - 3) * maximum(a, 2)]
    values = [{"a": x, "b": y} for x in (0, 2, 13) for y in (0, 1, 5)]
    folder = export(awkward_model()[0], tmp_path / "rt")
    blocks = "".join(
        f"{{ DIMENSION(dim_a, {x['a']}); DIMENSION(dim_b, {x['b']});"
        f' printf("%ld ", {c_syntax.expression(index)}); }}\n'
        for x in values
        for index in indices
    )
    text = f'#include <stdio.h>\n#include "runtime/program.h"\nint main(void) {{ {blocks} }}'
    (folder / "values.c").write_text(text)
    compile_c("values.c", cwd=folder)
    expected = [evaluate(index, x) for x in values for index in indices]
    assert list(map(int, run(folder / "a.out").split())) == expected
    bounds = [evaluate(c_syntax.magnitude(index), x) for x in values for index in indices]
    assert all(abs(value) <= bound for value, bound in zip(expected, bounds, strict=True))
