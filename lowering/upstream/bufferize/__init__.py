"""From tensors to memrefs, inside loop kernels."""
