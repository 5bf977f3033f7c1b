"""PyTorch's programs, through PyTorch's own exporters to ONNX."""
