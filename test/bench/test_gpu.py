import gpu as bench
import graphs
import pytest


def test_a_contest_gives_a_row_with_a_ratio_and_a_small_error(gpu):
    comparison = bench.against_a_copy("gelu", graphs.bias_gelu(3, 20), "O2")
    name, ours, peer, theirs, ratio, goal, error = bench.row(comparison, 1, 0)
    assert (name, peer) == ("gelu", "a device copy") and goal.startswith("0.80, m")
    assert float(ratio) == pytest.approx(float(theirs) / float(ours), abs=0.01, rel=0.01)
    assert float(error) < 1e-5


def test_it_refuses_to_time_the_simulator(simulator, capsys):
    with pytest.raises(SystemExit):
        bench.main([])
    assert "the simulator cannot give a time" in capsys.readouterr().err
