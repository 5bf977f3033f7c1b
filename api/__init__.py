"""The functions and classes of the ``lamina`` package, and its ONNX and PyTorch back ends."""
