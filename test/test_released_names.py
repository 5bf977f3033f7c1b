"""The names that the released manual shows, where it shows them."""

import pkgutil
import subprocess
import sys

import lamina
import pytest
from lamina.driver.extensions import registry
from sample_models import perceptron

NAMES = {
    "lamina": """DeviceError InputError InvalidModelError JitConfig LaminaError Model Trainer
        UnsupportedError build build_config build_to_func compile differentiate dump_cuda_meta
        get_variables grad import_model interpret load load_extension lower print_module
        register_kernel register_op register_variables run_pipeline save_module schedule""",
    "lamina.te": "compute placeholder reduce_axis ops.matmul",
    "lamina.autodiff": "differentiate get_variables register_variables",
    "lamina.autotune": "disable enable is_tuning merge_records set_config set_range status update",
    "lamina.onnx_backend": "is_compatible prepare run_model run_node supports_device",
    "lamina.dialects.nn": "ConvOp ErfOp GeluOp Graph MatmulOp Tensor",
    "lamina.dialects.te": "KernelOp Nest Stage StageGraph read_kernel rewrite_kernel terms.reduce",
    "lamina.dialects.interpreter": "constant_value",
    "lamina.passes.nn.rewriting": "graph_blocks remark rewrite",
}
TARGET_FIELDS = {
    "cpu": "cpu vector_bytes vector_registers l1_bytes l2_bytes",
    "cuda": "arch device max_grid max_threads multiprocessors shared_bytes wave_width",
}


@pytest.mark.parametrize("module", NAMES)
def test_names_import(module):
    for name in NAMES[module].split():
        assert callable(pkgutil.resolve_name(f"{module}:{name}")), name


@pytest.mark.parametrize("device", TARGET_FIELDS)
def test_a_schedule_rule_sees_the_targets_fields(device):
    seen = []
    registry().add_schedule(lambda kernel, schedules, target: seen.append(target))
    try:
        module = lamina.import_model(perceptron())
        lamina.run_pipeline(module, "lamina-schedule", default_device=device)
    finally:
        registry.cache_clear()
    assert set(dir(seen[0])) >= set(TARGET_FIELDS[device].split())


def test_the_runtime_imports_no_compiler():
    script = "import sys, lamina.runtime, lamina; lamina.Model; print(*sys.modules)"
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"xdsl", "onnx"} & set(imported)
