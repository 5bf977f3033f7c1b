"""The files that Lamina stores: saved models, checkpoints and the cache."""
