"""From a planned module to a program: kernels, weights, and the cache of whole models."""
