import gpu as bench
import gpu_decoding
import graphs
import lamina
import pytest


def test_a_contest_gives_a_row_with_a_ratio_and_a_small_error(gpu):
    comparison = bench.against_a_copy(lambda: graphs.bias_gelu(3, 20), "O2")
    ours, peer, theirs, ratio, goal, error = bench.row(comparison, 1, 0)
    assert peer == "a device copy" and goal.startswith("0.80, m")
    assert float(ratio) == pytest.approx(float(theirs) / float(ours), abs=0.01, rel=0.01)
    assert float(error) < 1e-5


def test_an_operator_in_f16_with_open_rows(gpu):
    source = bench.operator("RMSNormalization", "float16", x=["rows", 40], gain=[40])
    assert bench.against_a_copy(lambda: source, "O2").error < 2e-3


def test_it_refuses_to_time_the_simulator(simulator, capsys):
    with pytest.raises(SystemExit):
        bench.main([])
    assert "the simulator cannot give a time" in capsys.readouterr().err


@pytest.mark.slow
def test_decoding_gives_a_row_for_each_context(gpu, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 64, "vocab_size": 32, "num_hidden_layers": 1}
    config = gpu_decoding.CONFIG | sizes | {"num_attention_heads": 4, "num_key_value_heads": 2}
    gpu_decoding.write_random(path := tmp_path / "model.gguf", config)
    model = lamina.compile(path, device="cuda")
    rows = list(gpu_decoding.rows(model, path, config, [2, 5], 2))
    assert [row[0] for row in rows] == ["2", "5"] and all(float(row[2]) > 0 for row in rows)
    assert gpu_decoding.error_against_the_cpu(model, path) < 1e-5
