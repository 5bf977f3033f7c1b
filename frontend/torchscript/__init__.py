"""TorchScript files, which are converted to ONNX."""
