"""The tuner searches the tile sizes of loops that a user wrote."""

import logging

import lamina
import numpy as np

TRANSPOSE = """
func.func @main(%a: memref<600x600xf32>, %b: memref<?x?xf32>) {
  affine.for %i = 0 to 600 {
    affine.for %j = 0 to 600 {
      %x = affine.load %a[%i, %j] : memref<600x600xf32>
      affine.store %x, %b[%j, %i] : memref<?x?xf32>
    }
  }
  return
}"""


def test_a_record_serves_a_kernel_whose_output_has_open_sizes(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("LAMINA_CACHE_DIR", str(tmp_path))
    a, b = np.arange(360_000, dtype=np.float32).reshape(600, 600), np.zeros((600, 601), np.float32)
    lamina.compile(TRANSPOSE, kernel_tuning=True, kernel_tuning_steps=2)
    with caplog.at_level(logging.INFO, "lamina"):
        lamina.compile(TRANSPOSE, min_log_level=1)(a, b)
    assert "1 of 1 kernels have tuning records" in caplog.text
    np.testing.assert_array_equal(b[:, :600], a.T)
