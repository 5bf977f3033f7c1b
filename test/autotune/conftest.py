import pytest
from lamina import autotune
from tuning import Stopwatch


@pytest.fixture(autouse=True)
def _own_records_and_window(cache_dir):
    autotune.disable()
    yield
    defaults = {"tuning_range": [1, 10], "tuning_steps": 8, "max_records": None}
    autotune.set_config({"kernel": defaults})
    autotune.disable()


@pytest.fixture
def stopwatch(monkeypatch):
    return Stopwatch().install(monkeypatch)
