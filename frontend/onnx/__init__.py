"""The ONNX importer."""

from .detached import Detached, detach
from .external_data import external_files
from .model import import_onnx

__all__ = ["Detached", "detach", "external_files", "import_onnx"]
