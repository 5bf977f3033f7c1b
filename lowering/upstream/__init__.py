"""From upstream MLIR's dialects to a graph that calls loop kernels, and from tensors to loops."""
