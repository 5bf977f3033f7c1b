"""The ONNX importer."""

from .external_data import external_files
from .model import import_onnx

__all__ = ["external_files", "import_onnx"]
