"""Files that others published, unedited, against ONNX Runtime."""

import subprocess
import sys
from pathlib import Path

import lamina
import numpy as np
import onnx
import pytest
from lamina.driver.compilation import Compilation
from lamina.tools.arrays import relative_error
from onnx import helper
from onnx_graphs import run_onnxruntime
from published import sentences
from sample_models import assert_close

pytestmark = pytest.mark.slow

LIGHT = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"
LIGHT_NAMES = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet"
EXAMPLE = Path(__file__).parents[2] / "examples" / "generate_text.py"


def download(repository, name):
    hub = pytest.importorskip("huggingface_hub", reason="it needs the extra 'bench'")
    return hub.hf_hub_download(repository, f"onnx/{name}.onnx")


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def forbid_compiling(monkeypatch):
    monkeypatch.setattr(Compilation, "run", lambda *_: pytest.fail("it compiled a specialisation"))


@pytest.mark.parametrize("name", [*LIGHT_NAMES.split(), "vgg19", "zfnet512"])
def test_light_models(name):
    """Their weights are all equal, so the softmax says little. Its input is compared too."""
    proto = onnx.load(LIGHT / f"light_{name}.onnx")
    logits = [node.input[0] for node in proto.graph.node if node.op_type == "Softmax"]
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, logits))
    model = lamina.compile(proto)
    feeds = {spec.name: np.abs(normal(*spec.shape)) for spec in model.inputs}
    assert_close(model.run(feeds), run_onnxruntime(proto, feeds))


def test_minilm_at_every_size(monkeypatch):
    model = lamina.compile(path := download("Xenova/all-MiniLM-L6-v2", "model"))
    forbid_compiling(monkeypatch)
    for size in [(1, 1), (1, 8), (3, 37), (4, 64), (16, 128), (1, 512)]:
        assert_close(model.run(sentences(*size)), run_onnxruntime(path, sentences(*size)))


def test_quantised_minilm():
    """One activation that rounds the other way changes the rest. Short inputs seldom have one."""
    model = lamina.compile(path := download("Xenova/all-MiniLM-L6-v2", "model_quantized"))
    inputs = [sentences(1, length) for length in range(2, 9)]
    errors = [relative_error(model.run(x)[0], run_onnxruntime(path, x)[0]) for x in inputs]
    assert np.median(errors) <= 1e-4


def test_whisper_encodes_and_decodes():
    paths = [download("Xenova/whisper-tiny", n) for n in ("encoder_model", "decoder_model_merged")]
    encoder, decoder = map(lamina.compile, paths)
    audio = {"input_features": normal(1, 80, 3000)}
    assert_close(encoded := encoder.run(audio), run_onnxruntime(paths[0], audio))
    past = [spec.name for spec in decoder.inputs if spec.name.startswith("past")]
    feeds = dict.fromkeys(past, normal(1, 6, 0, 64)) | {"encoder_hidden_states": encoded[0]}
    for step, tokens in enumerate([[50258, 50259, 50359], [440], [1002]]):
        feeds |= {"input_ids": np.array([tokens]), "use_cache_branch": np.array([step > 0])}
        assert_close(outputs := decoder.run(feeds), run_onnxruntime(paths[1], feeds))
        present = zip(past, outputs[1:], strict=False)  # The attention weights follow.
        feeds |= {name: x for name, x in present if step == 0 or "decoder" in name}


def test_kokoro_on_either_side_of_its_phases():
    """It takes the phase of bins that hold only rounding noise, so no two engines agree there."""
    proto = onnx.load(download("onnx-community/Kokoro-82M-v1.0-ONNX", "model"))
    feeds = {"input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]])}
    feeds |= {"style": normal(1, 256) / 10, "speed": np.ones(1, np.float32)}
    (stft,) = (node for node in proto.graph.node if node.op_type == "STFT")
    phases = next(node for node in proto.graph.node if node.name.endswith("l_sin_gen/CumSum"))
    cuts = phases.output[0], stft.output[0]
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, cuts))
    *expected, feeds[cuts[1]] = run_onnxruntime(proto, feeds)
    proto.graph.output.pop()
    proto.graph.node.remove(stft)
    proto.graph.input.append(helper.make_tensor_value_info(cuts[1], 1, [1, "frames", 11, 2]))
    assert_close(lamina.compile(proto).run(feeds), expected)


def test_generation_matches_transformers_and_compiles_once(monkeypatch):
    transformers = pytest.importorskip("transformers", reason="it needs the extra 'bench'")
    import generation

    name, count = "distilgpt2-generate", 30
    repository, (path, feeds) = generation.GENERATORS[name], generation.prepare(name)
    tokeniser = transformers.AutoTokenizer.from_pretrained(repository)
    network = transformers.AutoModelForCausalLM.from_pretrained(repository)
    prompt = tokeniser(generation.PROMPT, return_tensors="pt")
    (expected,) = network.generate(**prompt, do_sample=False, max_new_tokens=count).tolist()
    model = lamina.compile(path)
    forbid_compiling(monkeypatch)
    assert generation.generating(model.run, count)(feeds)[0].tolist() == expected[-count:]
    command = [sys.executable, EXAMPLE, generation.PROMPT, "--tokens", str(count)]
    assert subprocess.check_output(command, text=True) == f"{tokeniser.decode(expected)}\n"
