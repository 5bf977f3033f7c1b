"""Loop kernels on a GPU: their launches, their tiles, and the programs of their threads."""
