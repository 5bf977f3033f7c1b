"""PyTorch's programs. ``lowering`` makes plain data of ATen graphs, which ``importer`` reads."""
