from pathlib import Path

import numpy as np
import pytest
from lamina import JitConfig, LaminaError
from lamina.driver.jit_config import configured_options
from lamina.driver.options import Options, check_options
from lamina.driver.sources.params import parse_params


def test_jit_config_defaults_to_o1_and_keeps_its_arguments():
    assert JitConfig().jit_config_dict == {"jit_level": "O1", "exc_mode": "auto"}
    config = JitConfig("O3", "sink", colour="red")
    assert config.jit_config_dict == {"jit_level": "O3", "exc_mode": "sink", "colour": "red"}


@pytest.mark.parametrize(
    "arguments", [{"jit_level": "O4"}, {"jit_level": 2}, {"exc_mode": "swim"}, {"exc_mode": None}]
)
def test_jit_config_refuses_other_levels_and_modes(arguments):
    with pytest.raises(ValueError, match="must be one of"):
        JitConfig(**arguments)


def test_the_levels():
    o0, o1, o2 = (Options(**configured_options(JitConfig(f"O{n}"))) for n in range(3))
    assert o2 == Options()
    assert o1 == Options(kernel_fusion_level=0, fuse_reductions=False, polyhedral_scheduling=False)
    # The stream is no optimisation, and the others only add to what kernel_selection chooses from.
    left_on = {"use_default_stream", "rocm_candidate_kernels", "rocm_fixed_kernels"}
    assert {name for name, value in vars(o0).items() if value is True} == left_on
    assert (o0.kernel_fusion_level, o0.const_folding_backend) == (0, "")


def test_a_keyword_of_jit_config_applies_or_warns():
    with pytest.warns(UserWarning, match="'winogard' is not an option.*did you mean 'winograd'"):
        options = configured_options(JitConfig("O0", cse=True, winogard=True))
    assert options["cse"] and not options["winograd"]


def test_values_are_stored_in_one_form():
    given = {
        "default_device": "CPU",
        "num_stream": np.int64(2),
        "cse": 0,
        "mem_log_path": Path("m"),
    }
    stored = {"default_device": "cpu", "num_stream": 2, "cse": False, "mem_log_path": "m"}
    assert repr(check_options(given)) == repr(stored)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"kernel_fusion": 1},
            "unknown option 'kernel_fusion'; did you mean 'kernel_fusion_level'",
        ),
        ({"cse": "false"}, "cse must be true or false, got 'false'"),
        ({"num_stream": 1.5}, "num_stream must be an integer of at least 1, got 1.5"),
        ({"default_device": "tpu"}, "must be one of 'cpu', 'cuda', 'rocm', 'hlsl', got 'tpu'"),
    ],
)
def test_wrong_options(options, message):
    with pytest.raises(LaminaError, match=message):
        check_options(options)


@pytest.mark.parametrize(
    "params", ["batch:4;seq:128", "\ufeff batch : 4 ;\tseq:128;\r\n", {"batch": 4, "seq": 128}]
)
def test_params_as_people_type_them(params):
    assert parse_params(params) == {"batch": 4, "seq": 128}


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ("batch=4", "expected NAME:SIZE, as in 'batch:4', got 'batch=4'"),
        ("batch:-1", "'batch' must be a size of zero or more, got '-1'"),
        ("batch:1;batch:2", "'batch' is given as both 1 and 2"),
        ({"batch": 1.5}, "'batch' must be a size"),
        ([4], "must be a dict or a string"),
    ],
)
def test_wrong_params(params, message):
    with pytest.raises(LaminaError, match=message):
        parse_params(params)
