"""The ONNX importer."""

from .files import external_files
from .model import import_onnx

__all__ = ["external_files", "import_onnx"]
