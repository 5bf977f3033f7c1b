import os
import sys

import pytest
from hypothesis import HealthCheck, settings
from lamina.backends import kernel_workers
from lamina.core.targets.gpu import SIMULATOR_VARIABLE, simulated_arch
from lamina.driver.extensions import registry
from lamina.errors import DeviceError
from lamina.runtime.gpu.cuda.driver import driver
from lamina.runtime.gpu.device import first_devices
from lamina.runtime.gpu.simulator.host_compiler import has_compiler

# A process has one driver. `make gpu` sets this to 0, to test on the hardware.
os.environ.setdefault(SIMULATOR_VARIABLE, "1")

# Under xdist every core is busy already, so more processes and threads would only take turns.
if IS_WORKER := "PYTEST_XDIST_WORKER" in os.environ:
    kernel_workers.KERNELS_PER_HELPER = sys.maxsize
else:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # For the workers, and what they start.

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames or "/lowering/gpu/" in item.path.as_posix():
            item.add_marker("gpu")


@pytest.fixture(scope="session", autouse=True)
def _private_cache(tmp_path_factory):
    """The tests of all workers share one cache, which is not the user's."""
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAMINA_CACHE_DIR", str((folder.parent if IS_WORKER else folder) / "cache"))
        yield


@pytest.fixture
def cache_dir(tmp_path, monkeypatch):
    """An empty cache for one test."""
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def _forget_extensions():
    """An extension lasts for its process, and would keep later tests from the model cache."""
    yield
    if registry.cache_info().currsize and registry().extensions:
        registry.cache_clear()


@pytest.fixture
def gpu():
    """The CUDA driver, real or simulated."""
    if simulated_arch() is not None and not has_compiler():
        pytest.skip("the GPU simulator needs g++")
    return driver()


@pytest.fixture
def simulator(gpu):
    if gpu.simulator is None:
        pytest.skip("it looks inside the simulator")
    return gpu.simulator


@pytest.fixture
def rocm():
    """The first AMD GPU, real or simulated."""
    return _first_device("rocm")


@pytest.fixture
def hlsl():
    return _first_device("hlsl")


def _first_device(kind):
    try:
        return first_devices(1, kind)[0]
    except DeviceError as error:
        pytest.skip(str(error))


@pytest.fixture
def two_gpus(gpu):
    if gpu.cuDeviceGetCount() < 2:
        pytest.skip("it needs two GPUs")
