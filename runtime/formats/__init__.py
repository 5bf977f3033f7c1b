"""The files that users store: saved models and checkpoints."""
