"""Lamina as an ONNX back end: ``onnx_backend.prepare(model).run(inputs)``."""

from .api.onnx_backend import is_compatible, prepare, run_model, run_node, supports_device

__all__ = ["is_compatible", "prepare", "run_model", "run_node", "supports_device"]
