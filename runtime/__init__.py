"""What a compiled model needs to run. Nothing here imports xDSL or onnx."""
