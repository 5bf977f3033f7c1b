import json
import struct
import subprocess
import sys
from dataclasses import replace

import lamina
import numpy as np
import pytest
import xxhash
from lamina import DeviceError, InputError, InvalidModelError, LaminaError, UnsupportedError
from lamina.core.targets.cpu import CpuTarget
from lamina.runtime.settings import RunSettings
from native_programs import STEP, N, chain_model, chain_program, check_chain, watched_model


@pytest.fixture
def saved(tmp_path):
    chain_model(4, 3, guards=(N - 2,), exc_mode="no_sink").save(tmp_path / "chain.lamina")
    return tmp_path / "chain.lamina"


def test_a_loaded_model_serves_every_size_and_keeps_its_guards(saved):
    model = lamina.load(saved)
    for n in (2, 7, 1000):
        check_chain(model, n)
    with pytest.raises(InputError, match="compiled for n - 2 >= 0"):
        model([1])


def test_saving_over_the_loaded_file_gives_the_same_bytes(saved):
    model, before = lamina.load(saved), saved.read_bytes()
    model.save(saved)
    assert saved.read_bytes() == before
    saved.write_bytes(b"")
    check_chain(model, 9)


def test_keywords_replace_the_saved_settings(saved):
    assert lamina.load(saved, thread_num_per_node=3)._build.settings == RunSettings("no_sink", 1, 3)
    with pytest.raises(LaminaError, match="exc_mode must be one of"):
        lamina.load(saved, exc_mode="fast")


def test_an_inputs_default_is_saved(tmp_path):
    program = chain_program()
    (x,) = program.signature.inputs
    signature = replace(program.signature, inputs=(replace(x, default=np.arange(3)),))
    lamina.Model(replace(program, signature=signature), RunSettings()).save(tmp_path / "m")
    assert lamina.load(tmp_path / "m")().tolist() == [14, 15, 16]


def test_loading_imports_no_compiler(saved):
    script = (
        "import sys, lamina; print(lamina.load(sys.argv[1])([0, 1]), "
        "{'xdsl', 'onnx', 'ml_dtypes'} & sys.modules.keys())"
    )
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True)
    assert output == "[28 29] set()\n"


def test_version_1_opens_as_the_manual_describes_it(tmp_path):
    """Spelled out, and not written by Lamina, so that a change to the format fails here."""
    code, host = chain_program().kernels["reverse"].code, CpuTarget.host()
    launch = {"kernel": "k", "scratch_bytes": 0, "flops": "n", "nodes": ["a"], "extents": ["n", 2]}
    launch |= {"tasks": "(n + 1) floordiv 2"}
    manifest = {
        "target": {
            "triple": host.triple,
            "cpu": host.cpu,
            "features": host.features,
            "l1_bytes": 32768,
            "l2_bytes": 524288,
        },
        "inputs": [{"name": "x", "shape": ["n"], "type": "i64"}],
        "outputs": [{"name": "y", "shape": ["n"], "type": "i64"}],
        "guards": [],
        "kernels": {"k": {"code": [0, len(code)], "hand_written": False}},
        "setup": [[launch | {"buffers": [[0, 0], [0, 0], [1, 0]], "extents": [1, 1], "tasks": 1}]],
        "state_bytes": 8,
        "steps": [
            [launch | {"buffers": [[3, 0], [0, 0], [2, "n * 8"]]}],
            [launch | {"buffers": [[2, "n * 8"], [1, 0], [4, 0]]}],
        ],
        "arena_bytes": "n * 16",
        "settings": {"exc_mode": "auto", "numa_node_num": 1, "thread_num_per_node": 0},
    }
    sections = [json.dumps(manifest).encode(), code, struct.pack("<q", STEP)]
    header = b"\x89LAMINA\n" + struct.pack("<Q", 1)
    header += b"".join(struct.pack("<QQ", len(x), xxhash.xxh3_64_intdigest(x)) for x in sections)
    (tmp_path / "m").write_bytes(header + b"".join(sections))
    assert lamina.load(tmp_path / "m")([0, 1, 2]).tolist() == [21, 22, 23]


def test_every_truncation_and_flipped_bit_is_noticed(saved):
    whole = saved.read_bytes()
    for position in [*range(80), *range(80, len(whole), 53), len(whole) - 1]:
        flipped = whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :]
        for damaged in (flipped, whole[:position]):
            saved.write_bytes(damaged)
            with pytest.raises((InvalidModelError, UnsupportedError), match=r"chain\.lamina: "):
                lamina.load(saved)


def test_a_newer_format_asks_for_an_upgrade(saved):
    whole = saved.read_bytes()
    saved.write_bytes(whole[:8] + struct.pack("<Q", 4) + whole[16:])
    with pytest.raises(UnsupportedError, match=r"format version 4.*upgrade Lamina"):
        lamina.load(saved)


def test_a_cpu_that_lacks_a_feature_refuses_the_file(tmp_path):
    target = replace(CpuTarget.host(), features=("avx1024",))
    lamina.Model(replace(chain_program(), target=target), RunSettings()).save(tmp_path / "m")
    with pytest.raises(DeviceError, match="this machine lacks avx1024"):
        lamina.load(tmp_path / "m")


def test_paths_that_do_not_work_are_named(tmp_path):
    with pytest.raises(InvalidModelError, match="absent: cannot read: No such file"):
        lamina.load(tmp_path / "absent")
    with pytest.raises(LaminaError, match="absent/m: cannot write"):
        chain_model().save(tmp_path / "absent" / "m")


def test_a_kernel_that_is_a_function_cannot_be_saved(saved):
    before = saved.read_bytes()
    with pytest.raises(UnsupportedError, match="cannot save kernel 'k'"):
        watched_model(print, [1]).save(saved)
    assert saved.read_bytes() == before
