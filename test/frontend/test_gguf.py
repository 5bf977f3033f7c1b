"""Tiny random GGUF files, against ``gguf.dequantize`` and a decoder in NumPy."""

import gguf
import lamina
import numpy as np
import pytest
from decoders import TYPES, random_matrix, reference_logits, write_decoder
from lamina.dialects import nn
from lamina.dialects.entry import make_main
from lamina.errors import InputError, InvalidModelError, UnsupportedError
from lamina.frontend.gguf.formats import BLOCK_FORMATS
from lamina.tools import run
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block

IDS = np.random.default_rng(1).integers(0, 50, 300)
PLAIN = 1000.0 ** (-np.arange(8) / 8)


def assert_logits(actual, expected, tolerance=1e-5):
    assert actual.shape == (1, 1, 50)
    assert np.abs(actual[0, 0] - expected).max() < tolerance * np.abs(expected).max()


def interpreted(path, ids):
    return lamina.interpret(path, {"input_ids": ids[None]})[0]


@pytest.mark.parametrize("kind", BLOCK_FORMATS)
def test_a_block_format_is_read_exactly(kind):
    data, block = random_matrix(np.random.default_rng(0), kind, 3, 512), Block()
    values = BLOCK_FORMATS[kind].decode(nn.Graph(block.add_op).constant(data))
    (actual,) = lamina.interpret(ModuleOp([make_main(block, [], [("y", values.value)])]), {})
    np.testing.assert_array_equal(actual, gguf.dequantize(data, TYPES[kind]))


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "qwen3"])
def test_an_architecture(tmp_path, architecture):
    kinds = ["F32", "F16", "BF16", "Q4_0", "Q4_0"]
    path = write_decoder(tmp_path / "model.gguf", architecture, kinds, layers=2)
    assert_logits(interpreted(path, IDS[:9]), reference_logits(path, IDS[:9])[-1])


def yarn():
    """Over 64 positions, pair 0 makes under 32 turns, and pair 3 is the first to make under 1."""
    return PLAIN * np.interp(np.arange(8), [0, 3], [1, 1 / 4]), 1 + 0.1 * np.log(4)


YARN = {"rope.scaling.type": "yarn", "rope.scaling.original_context_length": 64}


@pytest.mark.parametrize(
    ("settings", "tensors", "expected"),
    [
        ({"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}, {}, [PLAIN / 4]),
        ({"rope.scaling.type": "none", "rope.scaling.factor": 4.0}, {}, [PLAIN]),
        (YARN | {"rope.scaling.factor": 4.0}, {}, yarn()),
        ({"rope.dimension_count": 8}, {}, [PLAIN[::2]]),
        (
            {},
            {"rope_freqs.weight": (np.arange(1, 9, dtype="f4"), "F32")},
            [PLAIN / np.arange(1, 9)],
        ),
    ],
)
def test_rotary_scaling(tmp_path, settings, tensors, expected):
    path = write_decoder(tmp_path / "model.gguf", settings=settings, tensors=tensors)
    assert_logits(interpreted(path, IDS[:9]), reference_logits(path, IDS[:9], *expected)[-1])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Each matrix has another block format."""
    path = tmp_path_factory.mktemp("gguf") / "mixed.gguf"
    return write_decoder(path, "llama", list(BLOCK_FORMATS), 256), reference_logits(path, IDS)


def assert_generates(model, expected, tolerance=1e-5, ends=(13, 14, 15, 270, 271, 273)):
    for start, end in zip((0, *ends), ends, strict=False):
        assert_logits(model(IDS[None, start:end]), expected[end - 1], tolerance)


def test_one_compilation_serves_the_prompt_and_each_token(mixed, tmp_path):
    path, expected = mixed
    model = lamina.compile(path, kv_cache=275)
    assert [(x.name, x.shape) for x in model.inputs] == [("input_ids", (1, "tokens"))]
    assert [x.name for x in model.outputs] == ["logits"]
    assert model._build.program.weights.size < 1.1 * path.stat().st_size
    assert_generates(model, expected)
    for ids, message in [
        (IDS[:3], "capacity of kv_cache.*275"),
        ([50], "token_embd.*index 50 is out of range"),
        ([-1], "token_embd.*out of range"),
        (IDS[:0], "the last token"),
    ]:
        with pytest.raises(InputError, match=message):
            model(np.array([ids]))
    model.save(tmp_path / "saved")
    for resumed in (model, lamina.load(tmp_path / "saved")):
        assert_logits(resumed(IDS[None, 273:275]), expected[274])
    model.reset()
    assert_generates(model, expected, ends=[1, 5])


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["-fkv_cache=2", "-fweight_format=int4", "-fnum_stream=2"])
def test_the_command_line_checks_and_times_it(tmp_path, capsys, flag):
    path = write_decoder(tmp_path / "model.gguf", kind=["F32", "Q4_0"])
    assert not run.main([str(path), flag, "--check", "--bench", "--profile"])
    assert "agrees with the interpreter" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize("level", ["O0", "O1", "O3"])
def test_other_levels(mixed, level):
    """With 8-bit activations, llama.cpp's error on these random weights reaches 7%."""
    model = lamina.compile(mixed[0], config=lamina.JitConfig(level))
    assert_generates(model, mixed[1], 0.1 if level == "O3" else 1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("architecture", ["qwen2", "qwen3"])
def test_other_architectures_compile(tmp_path, architecture):
    path = write_decoder(tmp_path / "model.gguf", architecture, ["Q4_0", "F16", "BF16"], layers=2)
    assert_generates(model := lamina.compile(path), reference_logits(path, IDS))
    assert model._build.program.weights.size < 1.3 * path.stat().st_size


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"architecture": "gemma"}, UnsupportedError, "architecture 'gemma'"),
        ({"tensors": {"x": (np.zeros((1, 84), "u1"), "Q2_K")}}, UnsupportedError, "'x'.*Q2_K"),
        ({"tensors": {"x": (np.zeros(2, "f4"), "F32")}}, UnsupportedError, "tensor 'x' is no part"),
        (
            {"tensors": {"blk.0.ffn_up.weight": None}},
            InvalidModelError,
            "ffn_up.weight' is missing",
        ),
        ({"settings": {"feed_forward_length": 96}}, InvalidModelError, r"must be \[96, 64\]"),
        ({"settings": {"block_count": None}}, InvalidModelError, "llama.block_count.*lacks"),
        ({"settings": {"attention.head_count_kv": 3}}, InvalidModelError, "a divisor of 4"),
        ({"settings": {"attention.head_count": [4]}}, InvalidModelError, "head_count.*a list"),
        ({"settings": {"expert_count": 8}}, UnsupportedError, "llama.expert_count"),
        ({"settings": {"rope.scaling.type": "longrope"}}, UnsupportedError, "'longrope'"),
    ],
)
def test_refusals(tmp_path, changes, error, message):
    with pytest.raises(error, match=message):
        lamina.import_model(write_decoder(tmp_path / "model.gguf", **changes))


@pytest.mark.parametrize("size", [4, 30, 700, 1500, -100])
def test_a_truncated_file(tmp_path, size):
    path = write_decoder(tmp_path / "model.gguf")
    path.write_bytes(path.read_bytes()[:size])
    with pytest.raises(InvalidModelError, match=r"model\.gguf.*truncated"):
        lamina.compile(path)


@pytest.mark.parametrize("key", [b"tokenizer.ggml.tokens", b"tokenizer.ggml.token_type"])
def test_a_list_that_claims_to_be_endless(tmp_path, key):
    data = bytearray((path := write_decoder(tmp_path / "model.gguf")).read_bytes())
    data[data.index(key) + len(key) + 15] = 0x10
    path.write_bytes(data)
    with pytest.raises(InvalidModelError, match="damaged"):
        lamina.compile(path)
